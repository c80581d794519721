// Which pool a volume's rules ask for. Pure.
#pragma once

#include "volume/pools/layout.h"

namespace headrace::volume {

// Whether the pattern matches the path, or a directory above it. `*`, `?` and `[...]` match within
// a name, and `**` any names.
bool matches(std::string_view pattern, std::string_view path);

struct FileFacts {
  std::optional<std::string> path;  // None if it has no one name.
  Duration age{};                   // Of its content.
  Duration unread{};
};

// The last pool of those whose rules it meets, by its place in the layout; or 0. `fullness` is that
// of the pool that it is in. One that `is_warm` sinks only to make room.
size_t pool_for(const Layout& layout, const FileFacts& file, double fullness, bool is_warm);

}  // namespace headrace::volume
