// Places as nodes, grants and rules name them: typed, absolute, and with nothing left to resolve.
#pragma once

#include <string>
#include <string_view>

namespace headrace::cluster {

struct Typed {
  std::string_view key;
  std::string_view query;  // "?profile=NAME", "?user=NAME" or nothing.
};

Typed split_typed(std::string_view typed);

// Whether no part of the key is empty, "." or "..". A server may resolve those, so such a key could
// lead out of a prefix.
bool is_clean(std::string_view typed);

// Whether `typed` is `prefix` or lies in it as a folder: "a/b" covers "a/b/c", and not "a/bc".
// "headrace://" covers all volumes.
bool covers(std::string_view prefix, std::string_view typed);

// A path with its links followed, as far as it exists. A URL is returned as it is.
std::string without_links(const std::string& typed);

}  // namespace headrace::cluster
