// Removes files and folders, in any store. docs/copying.md is the manual.
#pragma once

#include "copy/selection.h"

namespace headrace {

struct RemoveOptions {
  bool recursive = false;
  bool missing_ok = false;
  bool dry_run = false;
};

// Called from any thread, one at a time. Either may be empty.
struct RemoveEvents {
  std::function<void(const ObjectInfo&)> removed;
  std::function<void(const Error&)> failed;
};

struct RemoveSummary {
  uint64_t files = 0;
  uint64_t bytes = 0;
  uint64_t failed = 0;
};

// Throws kUsage for what a slip or an unset variable makes of a place: the root of a store, the
// home folder or one above it, and a last part of "." or "..". It changes nothing.
void refuse_precious(const std::string& typed, const Place& place);

// All of `places` are looked up and checked before anything is removed. A link is removed and never
// followed. What fails is reported, and the rest goes on.
RemoveSummary remove_places(const std::vector<std::string>& places, const Opener& opener,
                            const RemoveOptions& options, const RemoveEvents& events);

}  // namespace headrace
