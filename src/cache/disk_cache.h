// Pages on a disk, shared by all the processes of a host.
//
// A page counts only if its bytes match the checksum in its record, at every read. So nothing is
// synced, readers take no lock, and a crash or damage anywhere needs no repair.
#pragma once

#include <mutex>

#include "cache/forecast.h"
#include "cache/options.h"
#include "cache/page_table.h"

namespace headrace {

// Thread-safe. A failing disk throws kIo.
class DiskCache {
 public:
  // At most this many pages in one call.
  static constexpr uint64_t kMostPages = 256;

  // A cache of another size is resized, keeping what fits.
  explicit DiskCache(CacheOptions options);

  const std::string& folder() const { return folder_; }

  // `bytes` are whole pages of the object, or end where it does. `read` fills and marks those that
  // are not yet marked `present` and that it has; it may scribble on the other unmarked ones.
  void read(ObjectId object, uint64_t first_page, std::span<char> bytes,
            std::vector<bool>& present);
  // False if there is no room for them. Pages that are `read_soon` stay in the kernel's memory.
  bool write(ObjectId object, uint64_t first_page, std::string_view bytes, bool read_soon);
  void forget(ObjectId object, Interval pages);

  struct Usage {
    uint64_t capacity_bytes = 0;  // Of pages. Less than was asked for if the disk is filling up.
    uint64_t used_bytes = 0;
  };
  Usage usage();

 private:
  // The start of the file `state`, whose first byte is the lock. The victims follow it.
  struct State {
    uint64_t slots = 0;
    uint64_t used_slots = 0;  // The files grow as slots are first used.
    uint64_t next_scanned = 0;
    Interval victims;  // Those of the list that have not been taken.
    uint64_t chosen_at = 0;
    uint64_t checksum = 0;

    uint64_t expected_checksum() const;
  };
  class Lock;

  std::optional<State> read_state();
  void write_state(State state) const;
  State state_or_new(std::optional<uint64_t> bytes);
  bool allocate(State& state, std::vector<SlotNumber>& slots);
  void choose(State& state, size_t least);

  CacheOptions options_;
  std::string folder_;
  SharedFile state_;
  SharedFile pages_;
  PageTable table_;
  std::mutex mutex_;
  Forecasts forecasts_;
};

}  // namespace headrace
