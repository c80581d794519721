// A stored safetensors file and its sums, open for verified reads.
#pragma once

#include <atomic>
#include <map>

#include "checkpoint/sums.h"
#include "store/place.h"

namespace headrace::checkpoint {

struct ReadCounts {
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> bytes{0};
};

// Calls `read` once more if what came over a network seems damaged.
template <typename Read>
auto twice_if_remote(bool is_remote, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (!is_remote || error.code() != Code::kCorrupt) throw;
  }
  return read();
}

using Open = std::function<std::shared_ptr<Reader>(const Place&)>;

// Thread-safe.
class Shard {
 public:
  struct Location {
    uint64_t key = 0;
    Interval range;  // In the file.
    uint64_t first_sum = 0;
  };

  // Reads the header, and verifies it. `counts` must outlive it.
  Shard(const Place& file, std::string_view id, ReadCounts& counts,
        const Open& open = &Place::open);

  const std::string& key() const { return data_->info().key; }
  uint64_t bytes() const { return data_->info().size; }
  bool is_remote() const { return data_->is_remote(); }

  // Throws kCorrupt if the shard has no such chunk.
  const Location& find(const std::string& name, DType dtype, const Box& box) const;

  // Unverified.
  void read(uint64_t offset, std::span<char> out) const;

  // Verifies whole pieces of a tensor, which were read from `offset` in the file. Bytes that came
  // over a network are read once more before they count as damaged.
  void verify(const Location& tensor, std::string_view name, uint64_t offset,
              std::span<char> bytes) const;

  // Whether these are the CRCs of a tensor's pieces, from `offset` in the file on.
  bool matches(const Location& tensor, uint64_t offset, std::span<const uint32_t> crcs) const;

  // Gives `visit` the whole file, in order and verified.
  void scan(const std::function<void(std::string_view)>& visit) const;

 private:
  std::string read_header() const;
  std::shared_ptr<const std::string> sums_block(uint64_t number) const;
  // Returns its offset in the file. `crc_of` takes a number from 0 to `count`.
  template <typename CrcOf>
  std::optional<uint64_t> first_mismatch(const Location& tensor, uint64_t offset, uint64_t count,
                                         const CrcOf& crc_of) const;

  ReadCounts& counts_;
  uint32_t salt_;
  std::shared_ptr<Reader> data_;
  std::shared_ptr<Reader> sums_;
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, std::shared_ptr<const std::string>> sums_blocks_;
  SumsHead head_;
  // Names are not kept, since a merge may have thousands of shards open.
  std::vector<Location> locations_;  // By key.
};

}  // namespace headrace::checkpoint
