// The text of ~/.aws/config and ~/.aws/credentials.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace headrace::s3 {

// By name, in lower case. One that is nested under another is "s3.addressing_style".
using Section = std::map<std::string, std::string, std::less<>>;
// By heading, such as "default", "profile a" or "services b".
using Sections = std::map<std::string, Section, std::less<>>;

// A complaint gives `path` and the line's number, but none of its text, which may be a secret.
Sections parse_config_file(std::string_view text, const std::string& path);

}  // namespace headrace::s3
