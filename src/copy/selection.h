// What a typed place stands for to `ls`, `cp` and `rm`, and the walk of what a folder holds.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "store/local_tree.h"
#include "store/place.h"

namespace headrace {

struct Entry {
  ObjectInfo info;
  FileKind kind = FileKind::kAbsent;
};

// Of what a remote store has listed.
Entry entry_of(ObjectInfo info, Links links);

struct FileSelection {
  Place place;
  Place base;  // The folder that the entries are named from.
  bool is_pattern = false;
  std::vector<Entry> entries;
};

// A key that exists is no pattern. S3 can have an object and a folder of one name; a final '/' then
// chooses the folder, and it never chooses a file.
FileSelection select(const std::string& typed, const Opener& opener, Links links);

// Leaves out matches that are repeated, or lie in a folder that is a match too.
void drop_nested(FileSelection& selection);

Error nothing_at(const FileSelection& selection);

// Whether `typed`, which opened as `place`, ends in a '/'.
bool is_typed_as_folder(const std::string& typed, const Place& place);

// `key` without `folder` and the '/' after it.
std::string name_below(const Place& folder, const std::string& key);

// Equal for two places that are the same: it has the server, and no links.
std::string identity_of(const Place& place);

bool is_at_or_below(std::string_view key, std::string_view folder);

// The file that makes a folder a dataset.
bool is_manifest(std::string_view key);

struct TreeVisitor {
  // A folder comes before what it holds. False keeps the walk out of a local one, or a link.
  std::function<bool(const Entry&)> visit;
  // For a link, or a local file or folder, that cannot be read. The walk goes on.
  std::function<void(const std::string& key, const Error&)> fail;
};

// Hidden names are visited too.
void walk_tree(const Place& folder, Links links, const TreeVisitor& visitor);

}  // namespace headrace
