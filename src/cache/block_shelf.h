// Where blocks' bytes lie: in files of a folder, or in one file in memory. Both can be sent by
// sendfile. A slot is never used twice, so bytes still in a socket's queue cannot change.
//
// A block is its bytes, a CRC-32C for each 4 KiB of them, and on a disk a label. Nothing is synced:
// what a crash tears fails its checksum.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "cache/block.h"
#include "store/local_file.h"

namespace headrace {

struct BlockLabel {
  ObjectVersion object;
  uint64_t index = 0;
  std::string tenant;
  Slices present = 0;
};

// One slot, open. Thread-safe. A failing disk throws kIo, and damage kCorrupt.
class BlockFile {
 public:
  BlockFile(std::shared_ptr<const Descriptor> file, uint64_t start, uint64_t slot, uint64_t bytes);

  int descriptor() const { return file_->get(); }
  uint64_t start() const { return start_; }

  // Whole slices.
  void write(uint64_t offset, std::string_view bytes) const;
  void write_label(const BlockLabel& label) const;

  // Verified.
  std::string read(Interval range) const;
  // From the stored checksums; it reads only the ragged ends.
  uint32_t crc_of(Interval range) const;

 private:
  void read_exactly(uint64_t offset, std::span<char> out) const;
  void write_exactly(uint64_t offset, std::string_view bytes) const;
  std::vector<uint32_t> sums_of(Interval range) const;

  std::shared_ptr<const Descriptor> file_;
  uint64_t start_;
  uint32_t salt_;
  uint64_t bytes_;
};

// Thread-safe.
class BlockShelf {
 public:
  // With no folder it is in memory.
  explicit BlockShelf(std::string folder);

  bool is_disk() const { return !memory_; }
  // What a block with these slices takes.
  static uint64_t cost_of(Slices slices, uint64_t bytes);

  uint64_t new_slot() { return next_slot_++; }
  BlockFile open(uint64_t slot, uint64_t bytes, bool to_write) const;
  void free(uint64_t slot) const noexcept;

  // Visits what earlier processes left, and removes what has no sound label.
  void scan(const std::function<void(uint64_t slot, const BlockLabel&)>& visit) const;

 private:
  std::string path_of(uint64_t slot) const;

  std::string folder_;
  std::shared_ptr<const Descriptor> memory_;
  uint64_t first_slot_ = 0;
  std::atomic<uint64_t> next_slot_{0};
};

}  // namespace headrace
