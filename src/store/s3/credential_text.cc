#include "store/s3/credential_text.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "store/s3/config.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {

Credentials checked(Credentials keys) {
  if (keys.access_key.empty() || keys.secret_key.empty()) {
    throw Error(Code::kInvalid, "the credentials from {} have no {} key", keys.origin,
                keys.access_key.empty() ? "access" : "secret");
  }
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter > '~'; };
  if (std::ranges::any_of(keys.access_key + keys.token, is_odd)) {
    throw Error(Code::kInvalid, "the credentials from {} hold a character that no key has",
                keys.origin);
  }
  return keys;
}

int64_t expiry_of(std::string_view text, std::string_view origin) {
  if (text.empty()) return Credentials::kForever;
  if (const auto time = parse_iso_date(text)) return *time;
  throw Error(Code::kInvalid, "the Expiration from {} is not a time such as 2030-01-31T12:00:00Z",
              origin);
}

Credentials credentials_from_json(std::string_view text, const std::string& origin) {
  Credentials keys{.origin = origin};
  std::string expiry;
  try {
    const Field object = Field::parse(text, origin, Code::kInvalid);
    const auto member = [&object](std::string_view name) {
      const std::optional<Field> field = object.find(name);
      return field ? field->text() : "";
    };
    if (const auto version = object.find("Version")) version->integer(1, 1);
    keys.access_key = member("AccessKeyId");
    keys.secret_key = member("SecretAccessKey");
    keys.token = member(object.find("Token") ? "Token" : "SessionToken");
    expiry = member("Expiration");
  } catch (const Error&) {
    throw Error(Code::kInvalid, "{} did not give credentials in AWS's JSON form, version 1",
                origin);
  }
  keys.expires_ms = expiry_of(expiry, origin);
  return checked(std::move(keys));
}

std::string read_token_file(const std::string& path) {
  const std::string text = read_small_file(path).value_or("");
  const std::string_view token = trimmed(without_bom(text));
  // It may be in the middle of being replaced.
  if (token.empty()) {
    throw Unavailable(Error(Code::kIo, "the token file {} is missing or empty", path));
  }
  return std::string(token);
}

}  // namespace headrace::s3
