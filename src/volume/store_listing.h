// Entries as a store shows them. store/links.h says how links appear.
#pragma once

#include "store/store.h"
#include "volume/paths.h"

namespace headrace::volume {

// A page with fewer is the last.
inline constexpr size_t kPageEntries = 1024;

// Whether a link may be shown as what it leads to, given that as a trail's text. Null for all.
using MayFollow = std::function<bool(const std::string& target)>;

// `key` is for the result.
std::optional<ObjectInfo> describe_path(Scope& scope, const Path& path, const std::string& key);

// What follows `after`, a path from `folder` on, in the order of names. If it `is_deep`, each
// directory is followed by what it holds. `key` is the folder's.
std::vector<ObjectInfo> read_page(Scope& scope, const Path& folder, const std::string& key,
                                  std::string_view after, bool is_deep,
                                  const MayFollow& may_follow = {});

}  // namespace headrace::volume
