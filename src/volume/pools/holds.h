// What is held is brought to the first pool, and stays there.
#pragma once

#include <unordered_set>

#include "volume/volume.h"

namespace headrace::volume {

// Files, or all below directories, until a time by the catalog's clock. It replaces what that
// `holder` has for them.
void hold(const Scope& scope, const std::string& holder, const std::vector<std::string>& paths,
          int64_t until_ms);
void release(const Scope& scope, const std::string& holder);
// Those that have any.
std::set<std::string> holders_in(const Scope& scope);

struct Held {
  std::unordered_set<Id> tops;     // The inodes that holds name.
  std::unordered_set<Id> objects;  // All that were at or below them.
};

Held read_held(const Volume& volume);

}  // namespace headrace::volume
