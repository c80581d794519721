// A tree's objects in the order of their keys. That is not the order of its names: a directory
// "a" has keys that start with "a/", and so comes after a file "a.txt".
#pragma once

#include <deque>

#include "frontend/s3/objects.h"

namespace headrace::s3_gateway {

struct Listed {
  std::string key;
  std::optional<Object> object;  // None for a common prefix.
};

// It passes over what is neither a file nor a directory, and what the caller's user cannot list.
class KeyWalk {
 public:
  // The keys that start with `prefix` and follow `after`. Unless it `is_deep`, each directory below
  // the prefix's is a common prefix. It reads `at_once` entries at a time.
  KeyWalk(volume::Scope& scope, const gateway::Caller& caller, const std::string& prefix,
          const std::string& after, bool is_deep, size_t at_once);

  std::optional<Listed> next();

 private:
  struct Item {
    volume::Entry entry;
    volume::Inode inode;
    std::optional<std::string> record;
  };
  // A directory that is being listed.
  struct Level {
    volume::Trail trail;
    std::string key;     // With its '/'.
    std::string filter;  // The start of the names that are wanted.
    std::string after;   // The last name that has been read.
    bool has_more = true;
    std::deque<Item> items;
    std::vector<Item> deferred;  // Directories whose keys have yet to come. The last is the first.
  };

  std::vector<Item> describe(std::vector<volume::Entry> entries);
  bool fill(Level& level);
  std::optional<Item> take(Level& level);
  void seek(std::string_view rest);
  std::optional<Listed> enter(const Level& above, Item directory);
  bool may_list(const volume::Inode& directory) const;

  volume::Scope& scope_;
  const gateway::Caller& caller_;
  bool is_deep_;
  size_t at_once_;
  std::deque<Level> levels_;
  std::optional<Listed> first_;
};

}  // namespace headrace::s3_gateway
