#include "frontend/s3/form_policy.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "frontend/s3/digests.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

class Policy {
 public:
  explicit Policy(const Headers& fields) : fields_(fields) {}

  Interval check(const Field& root, int64_t now_ms) {
    const std::string& text = root["expiration"].text();
    const std::optional<int64_t> end = s3::parse_iso_date(text);
    if (!end || text[10] != 'T' || !text.ends_with('Z'))
      throw root["expiration"].complaint("is not a time in UTC");
    for (const Field& condition : root["conditions"].elements()) apply(condition);
    if (*end <= now_ms) throw access_denied("The policy has expired.");
    for (const auto& [name, value] : fields_) {
      const bool is_free = name == "awsaccesskeyid" || name == "policy" || name == "signature" ||
                           name == "x-amz-signature" || name.starts_with("x-ignore-") ||
                           name.starts_with("x-amz-checksum-");
      if (!is_free && !covered_.contains(name))
        throw access_denied(fmt::format("The policy does not allow the field {}.", quote(name)));
    }
    return sizes_;
  }

 private:
  void apply(const Field& condition) {
    if (condition.json().is_object()) {
      if (condition.members().empty()) throw condition.complaint("is empty");
      for (const auto& [name, value] : condition.members()) require(name, value.text(), true);
      return;
    }
    const std::vector<Field> words = condition.elements();
    if (words.size() != 3) throw condition.complaint("must have three elements");
    const std::string kind = lower_case(words[0].text());
    if (kind == "content-length-range") {
      sizes_ = {std::max(sizes_.begin, number_of(words[1])),
                std::min(sizes_.end, number_of(words[2]) + 1)};
    } else if ((kind == "eq" || kind == "starts-with") && words[1].text().starts_with('$')) {
      require(words[1].text().substr(1), words[2].text(), kind == "eq");
    } else {
      throw condition.complaint("is of no known kind");
    }
  }

  static uint64_t number_of(const Field& field) {
    const auto typed = field.is_text() ? s3::parse_number(field.text()) : std::nullopt;
    return std::min(typed ? *typed : field.integer(), kNever - 1);
  }

  void require(std::string_view field, std::string_view text, bool is_whole) {
    const std::string_view value = value_in(fields_, *covered_.insert(lower_case(field)).first);
    if (is_whole ? value != text : !value.starts_with(text))
      throw access_denied(fmt::format("The field {} is not as the policy demands.", quote(field)));
  }

  const Headers& fields_;
  std::set<std::string> covered_;
  Interval sizes_{0, kNever};
};

}  // namespace

Interval check_policy(const Headers& fields, int64_t now_ms) {
  try {
    const std::string text = from_base64(value_in(fields, "policy")).value_or("");
    return Policy(fields).check(Field::parse(text, "the policy", Code::kInvalid), now_ms);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalid) throw;
    throw Fault(400, "InvalidPolicyDocument", error.what());
  }
}

}  // namespace headrace::s3_gateway
