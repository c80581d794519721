// Finds the slots of the disk cache that hold an object's pages.
//
// One file has a record for each slot; another is a hash table of hints, which are believed only if
// the slot's record agrees. Writes in any order, or none, therefore cost misses and nothing else.
#pragma once

#include <vector>

#include "cache/page.h"
#include "cache/shared_file.h"

namespace headrace {

using SlotNumber = uint32_t;
inline constexpr SlotNumber kNoSlot = ~SlotNumber{0};

// Calls `visit(first, count)` for each run of `slots` that is consecutive on the disk.
template <typename Visit>
void for_each_run(std::span<const SlotNumber> slots, const Visit& visit) {
  for (size_t first = 0, end = 0; first < slots.size(); first = end) {
    end = first + 1;
    if (slots[first] == kNoSlot) continue;
    while (end < slots.size() && slots[end] == slots[end - 1] + 1) ++end;
    visit(first, end - first);
  }
}

// Anyone may read it at any time. Changing hints needs the cache's lock.
class PageTable {
 public:
  // On the disk, hints included.
  static constexpr uint64_t kBytesPerSlot = sizeof(PageRecord) + 32;

  struct Found {
    std::vector<SlotNumber> slots;  // By page; kNoSlot for one that is absent.
    std::vector<PageRecord> records;
  };

  explicit PageTable(const std::string& folder);

  // The hints are laid out for a number of slots. `rebuild` lays them out anew, and returns how
  // many slots have ever been used.
  void assume(uint64_t slots) { slots_ = slots; }
  uint64_t rebuild(uint64_t slots);

  Found find(ObjectId object, Interval pages) const;

  std::vector<PageRecord> read(std::span<const SlotNumber> slots) const;
  // The hints stay as they are.
  void write(std::span<const SlotNumber> slots, std::span<const PageRecord> records) const;

  // Gives the slots to other pages.
  void replace(std::span<const SlotNumber> slots, std::span<const PageRecord> records) const;

 private:
  class Bucket;

  void read(SlotNumber first, std::span<PageRecord> records) const;
  uint64_t bucket_of(ObjectId object, uint64_t page) const;
  void change_hints(std::span<const SlotNumber> slots, std::span<const PageRecord> records,
                    bool add) const;

  SharedFile records_;
  SharedFile hints_;
  std::atomic<uint64_t> slots_{0};
};

}  // namespace headrace
