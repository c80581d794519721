// What `ls` shows.
#pragma once

#include "copy/selection.h"

namespace headrace {

struct ListVisitor {
  // `name` is the entry's path from the folder that was asked for, or before the first wildcard.
  std::function<void(const Place& place, const Entry& entry, const std::string& name)> visit;
  std::function<void(const Error&)> fail;
};

// A folder gives what is directly in it, and a pattern its matches. With `recursive`, folders give
// way to the files below them, as those are found. Links in a folder are shown, and not followed.
void list_place(const std::string& typed, const Opener& opener, bool recursive,
                const ListVisitor& visitor);

}  // namespace headrace
