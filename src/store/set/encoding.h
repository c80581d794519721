// An object's shards in memory, and its checksums.
#pragma once

#include <vector>

#include "base/buffer_pool.h"
#include "store/set/striping.h"

namespace headrace {

// For shards on their way, shared by all sets. Its pages are what direct writes need.
Buffer acquire_for_shards(size_t bytes);

// Whether `bytes` are the cell of the object that starts at `begin`.
bool is_sound_cell(const Striping& striping, std::string_view sums, uint64_t begin,
                   std::string_view bytes);

// It refers to the object's bytes, and keeps them. Thread-safe.
class Encoding {
 public:
  Encoding(Striping striping, Buffer object);

  const Striping& striping() const { return striping_; }
  // The CRC-32C of each cell.
  const std::string& sums() const { return sums_; }
  std::vector<std::string_view> pieces_of(unsigned shard) const;

 private:
  void add_sums(Interval range);
  char* parity_of(unsigned shard) const;

  Striping striping_;
  Buffer object_;
  Buffer parity_;
  std::string sums_;
};

}  // namespace headrace
