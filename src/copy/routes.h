// Decides where each source of a `cp` lands, before anything is written.
#pragma once

#include <set>

#include "copy/selection.h"

namespace headrace {

// A file and where it goes, or a folder and the folder that is to hold what it holds.
struct Route {
  Place source;
  Entry entry;
  Place destination;
};

struct Routes {
  Place root;  // The destination as it was given. Nothing is written outside it.
  bool root_existed = false;
  std::vector<Route> routes;
  // Sources that cannot be copied, each with the key that it would have had.
  std::vector<std::pair<std::string, Error>> failures;
  // By `identity_of`.
  std::set<std::string, std::less<>> source_files;
  std::set<std::string, std::less<>> source_folders;

  // Whether the place with this identity is a source, or lies in one.
  bool is_in_a_source(std::string_view identity) const;
};

// Throws kUsage if a source would land on or in any source, or where another lands.
Routes find_routes(const std::vector<std::string>& sources, const std::string& destination,
                   const Opener& opener, bool recursive);

// `name` below `folder`, even if it starts with '/'.
Place joined(const Place& folder, const std::string& name);

// Throws kInvalid unless `place` really lies at or below `root`, and its store can hold it: no part
// is "." or "..", and a local one is not reached through a link.
void check_inside(const Place& root, const Place& place);

// Whether keys are only text, so that one can be both a file and a folder.
bool has_flat_keys(const Place& place);

}  // namespace headrace
