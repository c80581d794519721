// Writes an object whose bytes lie apart in memory.
#pragma once

#include "store/place.h"

namespace headrace {

using Pieces = std::span<const std::string_view>;

// Of a store that can do so with no copy.
class Gatherer {
 public:
  virtual ~Gatherer() = default;

  virtual void put_pieces(const std::string& key, Pieces pieces) = 0;
};

// As `Store::put` does.
void put_pieces(const Place& place, Pieces pieces);

// While it lives, this thread's direct writes to local files are cut to that size, so that a read
// of the same disk does not queue behind much. It is a multiple of 4 KiB, or kNever.
class WriteSteps {
 public:
  explicit WriteSteps(uint64_t bytes);
  ~WriteSteps();
  WriteSteps(const WriteSteps&) = delete;
  WriteSteps& operator=(const WriteSteps&) = delete;

  static uint64_t bytes();

 private:
  uint64_t outer_;
};

// For the directory store.
void write_file_of_pieces(const std::string& path, Pieces pieces);

}  // namespace headrace
