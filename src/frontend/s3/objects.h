// Keys as paths. No two keys name one file, so a key that a tree cannot hold is never stored.
//
// A directory is the empty object "DIRECTORY/" if S3 has put that, or while it holds nothing. A
// link is the file that it leads to, if the caller may read that; no key leads through one.
#pragma once

#include "frontend/s3/call.h"
#include "frontend/s3/record.h"
#include "volume/store_edits.h"

namespace headrace::s3_gateway {

struct Key {
  volume::Path path{.follows_links = false};
  bool is_directory = false;

  // None if a tree cannot hold it.
  static std::optional<Key> parse(std::string_view text);
  // For a new object. Throws a Fault that says why not, also if the caller has no grant.
  static Key for_writing(const Call& call);

  // As grants have it.
  std::string text() const;
};

struct Object {
  volume::Inode inode;
  Record record;
  std::string path;  // Where its links lead.

  uint64_t size() const { return inode.is_file() ? inode.size : 0; }
};

// Checks the grant, before anything shows whether there is such a bucket.
void allow_key(const gateway::Caller& caller, std::string_view bucket, std::string_view key,
               Right right);

// Throws a Fault if there is none, or the caller's user may not read it.
Object find_object(volume::Scope& scope, const gateway::Caller& caller, std::string_view key);

// The file that a link in `directory` leads to, if the caller may know of it.
std::optional<Object> follow_link(volume::Scope& scope, const gateway::Caller& caller,
                                  const volume::Trail& directory, const volume::Entry& link);

// The object that has a name, taken for a change. A link counts, with an ETag of its own.
std::optional<Object> take_object(volume::Edit& edit, const volume::Name& name, bool is_directory);

// Makes the file at a name that is free. It may use the id.
using MakeFile = std::function<volume::Inode&(volume::Edit&, volume::Id, const volume::Name&,
                                              const volume::Making&)>;

// One operation, which decides the call's conditions, makes the directories that are missing, and
// replaces any object. For a directory's key, `make_file` is not called.
volume::Inode put_object(const Call& call, volume::Volume& volume, const Key& key,
                         const volume::Needs& needs, Record& record, const MakeFile& make_file);

// The ETag and any checksum.
void add_sums(Reply& reply, const Record& record);

}  // namespace headrace::s3_gateway
