#include "store/s3/config_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

constexpr size_t kNone = std::string_view::npos;

// A comment follows a space, since a secret may hold '#' or ';'.
std::string_view without_comment(std::string_view text) {
  for (size_t at = 1; at < text.size(); ++at) {
    if ((text[at] == '#' || text[at] == ';') && (text[at - 1] == ' ' || text[at - 1] == '\t')) {
      return text.substr(0, at);
    }
  }
  return text;
}

// Text that was pasted from a web page may have no-break spaces.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    plain += letter;
    if (plain.ends_with("\xc2\xa0")) plain.replace(plain.size() - 2, 2, " ");
  }
  return plain;
}

std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string heading_of(std::string_view text) {
  const size_t space = text.find_first_of(" \t");
  std::string kind = lower_case(text.substr(0, space));
  if (space == kNone) return kind == "default" ? kind : std::string(text);
  if (kind != "profile" && kind != "services") return std::string(text);
  return fmt::format("{} {}", kind, unquoted(trimmed(text.substr(space))));
}

class Parser {
 public:
  explicit Parser(const std::string& path) : path_(path) {}

  void take(std::string_view whole_line) {
    ++number_;
    // Files that were joined have a byte order mark in the middle.
    const std::string_view line = trimmed(without_bom(whole_line));
    if (line.empty() || line[0] == '#' || line[0] == ';') return;
    const size_t indent = whole_line.find_first_not_of(" \t");
    if (line[0] == '[') {
      take_heading(line);
    } else if (section_ == nullptr) {
      throw complaint("comes before any heading, such as [default]");
    } else if (indent > indent_ && name_ == "credential_process" && line[0] == '-') {
      (*section_)[name_].append(" ").append(line);
    } else {
      take_setting(line, indent);
    }
  }

  Sections finish() { return std::move(sections_); }

 private:
  Error complaint(std::string_view problem) const {
    return {Code::kInvalid, "{}:{}: this line {}", path_, number_, problem};
  }

  void take_heading(std::string_view line) {
    const size_t end = without_comment(line).rfind(']');
    if (end == kNone) throw complaint("starts a heading, and has no ']'");
    section_ = &sections_[heading_of(trimmed(line.substr(1, end - 1)))];
    name_.clear();
  }

  void take_setting(std::string_view line, size_t indent) {
    const size_t equals = line.find_first_of("=:");
    if (equals == kNone || equals == 0) throw complaint("is not NAME = VALUE");
    const std::string name = lower_case(trimmed(line.substr(0, equals)));
    std::string_view value = line.substr(equals + 1);
    // A command has quotes of its own.
    value =
        name == "credential_process" ? trimmed(value) : unquoted(trimmed(without_comment(value)));
    if (!name_.empty() && indent > indent_ && (*section_)[name_].empty()) {
      (*section_)[name_ + "." + name] = value;
    } else {
      (*section_)[name] = value;
      name_ = name;
      indent_ = indent;
    }
  }

  const std::string& path_;
  size_t number_ = 0;
  Sections sections_;
  Section* section_ = nullptr;
  // The last setting that was not nested.
  std::string name_;
  size_t indent_ = 0;
};

}  // namespace

Sections parse_config_file(std::string_view text, const std::string& path) {
  if (has_wide_bom(text) || text.find('\0') != kNone) {
    throw Error(Code::kInvalid, "{}: is not UTF-8 text", path).with_hint("save it as UTF-8");
  }
  Parser parser(path);
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    parser.take(with_plain_spaces(text.substr(0, end)));
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return parser.finish();
}

}  // namespace headrace::s3
