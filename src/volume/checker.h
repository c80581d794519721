// What the parts of `check` share.
#pragma once

#include "volume/check.h"
#include "volume/tree_walk.h"

namespace headrace::volume {

class Mender;

// Runs after the transaction that found the problem. False if the rows have changed since.
using Repair = std::function<bool()>;

// One moment of the rows, and what is wrong in it.
struct Look {
  explicit Look(Scope& seen) : scope(seen), ancestry(seen) {}

  void add(std::string kind, const Inode& inode, std::string message, Repair repair = {});
  void add(std::string kind, Id inode, std::string message, Repair repair = {});

  Scope& scope;
  Ancestry ancestry;
  std::vector<std::pair<Problem, Repair>> found;
};

struct Checker {
  // `work` must be fit to repeat.
  void look(const std::function<void(Look&)>& work);

  Volume& volume;
  const CheckOptions& options;
  const std::function<void(const Problem&)>& report;
  Checked done;
  std::shared_ptr<Mender> mender;  // Once a volume of several members needs it.
};

// Those of a directory, or of a whole range if `directory` is 0. Hands `doubt` each file whose
// count of links only a count of all entries can prove.
void check_entries(Checker& checker, const Range& range, Id directory,
                   const std::function<void(const std::set<Id>&)>& doubt);
// With their touches.
void check_inodes(Look& look, Volume& volume, const std::map<Id, Inode>& inodes);

// All the extents of inodes in `ids`, of which `inodes` has those that exist. Returns the objects.
std::set<Id> check_extents(Look& look, Volume& volume, const std::map<Id, Inode>& inodes,
                           Interval ids);
// Whether they are in their places. It names only `files`, unless that is null. Returns the sound.
std::set<Id> check_stored(Checker& checker, const std::set<Id>& objects, const std::set<Id>* files);

void check_file_links(Checker& checker, const std::set<Id>& files);
// Of a page of one range.
void check_object_counts(Checker& checker, Interval ids);
void check_usage(Checker& checker);

}  // namespace headrace::volume
