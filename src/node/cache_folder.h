// The folder that one node keeps its blocks and its id in. Nodes that are given the same cache
// each take their own, and one that starts again finds its blocks, and its place among the others.
#pragma once

#include <optional>

#include "cache/shared_file.h"

namespace headrace::node {

class CacheFolder {
 public:
  // It is this process's until it is dropped. With no `dir`, the node has no disk and a new id.
  explicit CacheFolder(const std::string& dir);

  const std::string& id() const { return id_; }
  const std::string& blocks() const { return blocks_; }
  // Half of what the disk has free, up to 64 GiB, when the folder was first used.
  uint64_t default_bytes() const { return default_bytes_; }

 private:
  std::optional<SharedFile> file_;
  std::string id_;
  std::string blocks_;
  uint64_t default_bytes_ = 0;
};

}  // namespace headrace::node
