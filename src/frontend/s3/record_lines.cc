#include "frontend/s3/record_lines.h"

#include "net/http.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {

void add_line(std::string& text, const Line& line) {
  text += fmt::format("{} {} {}\n", line[0], percent_encode(line[1], "/"),
                      percent_encode(line[2], "/=+"));
}

std::vector<Line> lines_of(std::string_view text) {
  if (!text.starts_with("s3 ") || !text.ends_with('\n')) throw damaged();
  if (!text.starts_with(kFirstLine))
    throw Error(Code::kUnsupported, "the S3 record of an object was written by a later release");
  std::vector<Line> lines;
  for (text.remove_prefix(kFirstLine.size()); !text.empty();) {
    for (size_t word = 0; std::string & own : lines.emplace_back()) {
      const size_t end = text.find_first_of(" \n");
      if (end == std::string_view::npos || text[end] != (++word == 3 ? '\n' : ' ')) throw damaged();
      own = percent_decode(text.substr(0, end));
      text.remove_prefix(end + 1);
    }
  }
  return lines;
}

uint64_t number_of(std::string_view word) {
  if (const auto number = s3::parse_number(word)) return *number;
  throw damaged();
}

Error damaged() { return {Code::kCorrupt, "the S3 record of an object is damaged"}; }

}  // namespace headrace::s3_gateway
