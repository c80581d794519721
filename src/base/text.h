// Text for messages, and the small parsers that flags and recipes share.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace headrace {

// Control characters become escapes, so that a user's text cannot drive a terminal.
std::string printable(std::string_view text);

// `text` in single quotes, printable, and shortened if it is long.
std::string quote(std::string_view text);

std::string lower_case(std::string_view text);

std::string_view without_bom(std::string_view text);

// Whether `text` starts with the byte order mark of UTF-16 or UTF-32.
bool has_wide_bom(std::string_view text);

// The candidate that `word` is most likely a misspelling of.
std::optional<std::string_view> closest(std::string_view word,
                                        std::span<const std::string_view> candidates);

// "1,234,567"
std::string format_count(uint64_t count);

// "1.5 GiB"
std::string format_size(uint64_t bytes);

// In UTC, as "2026-01-31T12:00:00Z". Empty if it is out of range.
std::string format_time(int64_t ms_since_1970);

// "1 shard", "2 shards"
std::string counted(uint64_t count, std::string_view noun);

// Reads a decimal number, with any '_' or ',' in it. `what` names it in the complaint.
uint64_t parse_count(std::string_view what, std::string text);

// Reads "4096", "64k", "1.5GiB" (powers of 1,024) or "2GB" (powers of 1,000).
uint64_t parse_size(std::string_view text);

}  // namespace headrace
