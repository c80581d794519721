// The text of the gateway's attributes: a first line with the format's version, and then lines of
// three words.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/error.h"

namespace headrace::s3_gateway {

using Line = std::array<std::string, 3>;

inline constexpr std::string_view kFirstLine = "s3 1\n";

void add_line(std::string& text, const Line& line);

// These two throw kCorrupt, and the first kUnsupported for a later release's.
std::vector<Line> lines_of(std::string_view text);
uint64_t number_of(std::string_view word);

Error damaged();

}  // namespace headrace::s3_gateway
