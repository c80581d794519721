// A file that arrives in numbered parts whose sizes are not known beforehand, as S3 sends it. The
// upload and each part are inodes with no name, so garbage collection clears what is abandoned.
// Whoever has taken the upload has its parts too: ten thousand locks would be too many.
#pragma once

#include "volume/upload.h"

namespace headrace::volume {

inline constexpr uint32_t kMostParts = 10'000;
inline constexpr std::chrono::hours kMultipartLife{7 * 24};

struct Multipart {
  std::string key;
  int64_t begun_ns = 0;
  Id inode = 0;

  // Those of one key sort by their age.
  std::string id() const;
  static std::optional<Multipart> parse(std::string key, std::string_view id);
};

struct Part {
  uint32_t number = 0;
  Inode inode;
};

Multipart begin_multipart(Edit& edit, Id id, std::string key);

// These two say whether it is open: not finished, aborted or expired.
bool is_open(Scope& scope, const Multipart& upload);
bool take_if_open(Edit& edit, const Multipart& upload);

// The open ones, by key and id, that follow `key` and `id`. With no id, all of that key are passed.
std::vector<Multipart> list_multiparts(Scope& scope, std::string_view prefix,
                                       const std::string& key, std::string_view id, size_t most);
std::vector<Part> list_parts(Scope& scope, const Multipart& upload, uint32_t after, size_t most);

// The rest are for one that is taken and open.

// An empty part, in place of any that has the number. `id` is near the upload's.
void add_part(Edit& edit, const Multipart& upload, uint32_t number, Id id);

// Makes the upload's inode hold these parts in order, and drops the others. No byte is read: each
// part's extents change hands. It is then for `name_upload`.
void join_parts(Edit& edit, const Multipart& upload, std::span<const Part> parts);

void abort_multipart(Edit& edit, const Multipart& upload);

}  // namespace headrace::volume
