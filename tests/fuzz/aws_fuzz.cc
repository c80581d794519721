// Any text, as one of AWS's config files and as what a server or a credential process answers.
#include "fuzz.h"
#include "store/s3/answer.h"
#include "store/s3/config_file.h"
#include "store/s3/credential_text.h"
#include "store/s3/encoding.h"

namespace headrace {

void fuzz(std::string_view input) {
  s3::parse_http_date(input);
  s3::parse_iso_date(input);
  s3::parse_crc32c(input);
  const s3::Answer answer = s3::read_answer({.status = 403, .body = std::string(input)}, "", {});
  require(answer.describe().find('\n') == std::string::npos);
  if (input.starts_with('{')) {
    require(!s3::credentials_from_json(input, "input").access_key.empty());
    return;
  }
  for (const auto& [heading, settings] : s3::parse_config_file(input, "input")) {
    for (const auto& [name, value] : settings) {
      require(!name.empty() && value.find_first_of("\r\n") == std::string::npos);
    }
  }
}

}  // namespace headrace
