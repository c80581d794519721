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
  bool is_link = false;

  // As one of its key's versions.
  std::string place;
  volume::Id kept = 0;  // The inode that keeps it, if any.
  bool is_latest = true;
  bool is_marker = false;

  uint64_t size() const { return inode.is_file() ? inode.size : 0; }
};

// Checks the grant, before anything shows whether there is such a bucket.
void allow_key(const gateway::Caller& caller, std::string_view bucket, std::string_view key,
               Right right);

// Throws a Fault for one that is longer than S3 allows.
void check_key_size(std::string_view key);

// What is at the key's path, whether or not the caller's user may read it.
std::optional<Object> look_up_object(volume::Scope& scope, const gateway::Caller& caller,
                                     std::string_view key);

// The file that a link in `directory` leads to, if the caller may know of it.
std::optional<Object> follow_link(volume::Scope& scope, const gateway::Caller& caller,
                                  const volume::Trail& directory, const volume::Entry& link);

// The object that has a name, taken for a change. A link counts, with an ETag of its own.
std::optional<Object> take_object(volume::Edit& edit, const volume::Name& name, bool is_directory);

// The ETag and any checksum.
void add_sums(Reply& reply, const Record& record);

}  // namespace headrace::s3_gateway
