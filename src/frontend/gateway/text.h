// The encodings in which clients of more than one protocol send text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"

namespace headrace::gateway {

// Decoded, and in the order of sending.
using Query = std::vector<std::pair<std::string, std::string>>;

// "a=1&b=2", where a '+' is a space. Refuses over 256 parameters with EINVAL.
Query parse_query(std::string_view text);

// The parts between `mark`s, without the space around them. Empty ones are left out.
std::vector<std::string_view> split_at(char mark, std::string_view text);

inline constexpr char32_t kNoCharacter = 0x110000;
// From the start of a text that is not empty. It takes one byte for what is not UTF-8.
char32_t take_character(std::string_view& text);
bool is_utf8(std::string_view text);

// None unless it is the one spelling of some bytes.
std::optional<std::string> from_base64(std::string_view text);
std::optional<std::string> from_hex(std::string_view text);

// In a time that does not show where they differ.
bool is_same_secret(std::string_view a, std::string_view b);

}  // namespace headrace::gateway
