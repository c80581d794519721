#include "proxy/head.h"

#include <algorithm>
#include <charconv>

namespace headrace::proxy {
namespace {

// Removes and returns what is before `separator`.
std::string_view take(std::string_view& text, std::string_view separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + separator.size()));
  return first;
}

}  // namespace

uint64_t leading_number(std::string_view text, int base) {
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number, base).ec != std::errc())
    throw Broken("not a number");
  return number;
}

Head::Head(Socket& from) : text(from.read_through("\r\n\r\n")) {
  std::string_view rest = text;
  std::string_view start = take(rest, "\r\n");
  closes = start.starts_with("HTTP/1.0") || start.ends_with("HTTP/1.0");
  if (const std::string_view word = take(start, " "); word.starts_with("HTTP/")) {
    status = static_cast<int>(leading_number(start, 10));
  } else {
    method = word;
    target = take(start, " ");
  }
  std::string fields(rest);
  for (char& c : fields) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c;
  for (rest = fields; !rest.empty();) {
    std::string_view value = take(rest, "\r\n");
    const std::string_view name = take(value, ":");
    value.remove_prefix(std::min(value.size(), value.find_first_not_of(" \t")));
    if (name == "content-length") length = leading_number(value, 10);
    if (name == "transfer-encoding") is_chunked = value.ends_with("chunked");
    if (name == "expect") expects_continue = value == "100-continue";
    if (name == "connection") closes |= value == "close";
    if (name == "range") range = value;
  }
}

}  // namespace headrace::proxy
