#include "frontend/s3/document.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "frontend/s3/fault.h"

namespace headrace::s3_gateway {
namespace {

constexpr int64_t kLastSecond = 253'402'300'799;  // Of the year 9999.

bool is_xml_character(char32_t code) {
  if (code < 0x20) return code == '\t' || code == '\n' || code == '\r';
  return code != 0xFFFE && code != 0xFFFF && code != gateway::kNoCharacter;
}

void append_escaped(std::string& out, std::string_view text) {
  while (!text.empty()) {
    const std::string_view from = text;
    const char32_t code = gateway::take_character(text);
    if (!is_xml_character(code)) {
      out += "\xEF\xBF\xBD";
    } else if (code == '&') {
      out += "&amp;";
    } else if (code == '<') {
      out += "&lt;";
    } else if (code == '>') {
      out += "&gt;";
    } else if (code < 0x20) {
      out += fmt::format("&#{};", static_cast<int>(code));
    } else {
      out += from.substr(0, from.size() - text.size());
    }
  }
}

std::tm utc_of(int64_t seconds) {
  const std::time_t time = std::clamp<int64_t>(seconds, 0, kLastSecond);
  std::tm utc{};
  ::gmtime_r(&time, &utc);
  return utc;
}

}  // namespace

bool is_xml_text(std::string_view text) {
  while (!text.empty()) {
    if (!is_xml_character(gateway::take_character(text))) return false;
  }
  return true;
}

std::string iso_date(int64_t seconds) {
  const std::tm utc = utc_of(seconds);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.000Z", utc.tm_year + 1900, utc.tm_mon + 1,
                     utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
}

std::string http_date(int64_t seconds) {
  return format_http_date(std::clamp<int64_t>(seconds, 0, kLastSecond));
}

Document::Document(std::string_view root, bool has_namespace)
    : text_("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n") {
  open(root, has_namespace ? R"( xmlns="http://s3.amazonaws.com/doc/2006-03-01/")" : "");
}

Document& Document::add(std::string_view name, std::string_view text) {
  return open(name).add_text(text).close();
}

Document& Document::add_text(std::string_view text) {
  append_escaped(text_, text);
  return *this;
}

Document& Document::add_owner(std::string_view name, std::string_view attributes) {
  return open(name, attributes).add("ID", kOwner).add("DisplayName", kOwner).close();
}

Document& Document::open(std::string_view name, std::string_view attributes) {
  text_.append("<").append(name).append(attributes).append(">");
  open_.push_back(name);
  return *this;
}

Document& Document::close() {
  text_.append("</").append(open_.back()).append(">");
  open_.pop_back();
  return *this;
}

Reply Document::reply(int status) {
  while (!open_.empty()) close();
  return {status, {{"Content-Type", "application/xml"}}, std::move(text_)};
}

s3::Xml parse_document(std::string_view text, std::string_view root) {
  // The parser would cut a key short at a NUL, and so name another.
  for (size_t at = text.find("&#"); at != std::string_view::npos; at = text.find("&#", at + 1)) {
    const size_t end = text.find_first_not_of("xX0", at + 2);
    if (end == std::string_view::npos || text[end] == ';' || text.find(';', end) - end > 7)
      throw malformed_xml();
  }
  s3::Xml document = s3::Xml::parse(text);
  if (document.name() != root || text.find('\0') != std::string_view::npos) throw malformed_xml();
  return document;
}

}  // namespace headrace::s3_gateway
