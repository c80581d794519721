#include "cache/page_table.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace headrace {
namespace {

// Neighbouring pages share a bucket, so that a long range takes few reads. Buckets are a quarter
// full, and about one in a million overflows.
constexpr uint64_t kGroupPages = 16;
constexpr uint64_t kBucketHints = 256;
constexpr uint64_t kBucketSlots = kBucketHints / 4;
constexpr uint64_t kRebuiltSlots = 16'384;

uint32_t tag_of(ObjectId object, uint64_t page) {
  return static_cast<uint32_t>(hash_page(object, page)) | 1U;
}

}  // namespace

// One bucket of hints at a time, in memory.
class PageTable::Bucket {
 public:
  explicit Bucket(const PageTable& table) : table_(table) {}

  void move_to(ObjectId object, uint64_t page) {
    const uint64_t number = table_.bucket_of(object, page);
    if (number == number_) return;
    save();
    number_ = number;
    table_.hints_.read(number_ * sizeof hints_, std::span(hints_));
  }

  SlotNumber find(uint32_t tag) const {
    const auto* const found = std::ranges::find(hints_, tag, &Hint::tag);
    return found != hints_.end() && found->slot < table_.slots_ ? found->slot : kNoSlot;
  }

  void remove(SlotNumber slot) {
    std::ranges::replace(hints_, slot, Hint(), &Hint::slot);
    is_changed_ = true;
  }

  void add(uint32_t tag, SlotNumber slot) {
    auto* place = std::ranges::find(hints_, tag, &Hint::tag);
    if (place == hints_.end()) place = std::ranges::find(hints_, 0U, &Hint::tag);
    if (place == hints_.end()) place = make_room(tag);
    *place = {tag, slot};
    is_changed_ = true;
  }

  void save() {
    if (std::exchange(is_changed_, false))
      table_.hints_.write(number_ * sizeof hints_, std::span(hints_));
  }

 private:
  struct Hint {
    uint32_t tag = 0;  // 0 if it is unused.
    SlotNumber slot = 0;
  };

  // Crashes and damage leave hints that lead nowhere.
  Hint* make_room(uint32_t tag) {
    Hint* place = &hints_[(tag / 2) % kBucketHints];
    for (Hint& hint : hints_) {
      PageRecord record;
      table_.read(hint.slot, {&record, 1});
      if (tag_of(record.object, record.page) == hint.tag) continue;
      hint = {};
      place = &hint;
    }
    return place;
  }

  const PageTable& table_;
  uint64_t number_ = kNever;
  std::array<Hint, kBucketHints> hints_;
  bool is_changed_ = false;
};

PageTable::PageTable(const std::string& folder)
    : records_(folder + "/records"), hints_(folder + "/hints") {}

uint64_t PageTable::bucket_of(ObjectId object, uint64_t page) const {
  return hash_page(object, ~(page / kGroupPages)) % ((slots_ / kBucketSlots) + 1);
}

uint64_t PageTable::rebuild(uint64_t slots) {
  slots_ = slots;
  hints_.shorten(0);
  records_.shorten(slots * sizeof(PageRecord));
  const uint64_t used = records_.size() / sizeof(PageRecord);
  for (uint64_t first = 0; first < used; first += kRebuiltSlots) {
    std::vector<SlotNumber> part(std::min(kRebuiltSlots, used - first));
    std::iota(part.begin(), part.end(), static_cast<SlotNumber>(first));
    change_hints(part, read(part), true);
  }
  return used;
}

PageTable::Found PageTable::find(ObjectId object, Interval pages) const {
  Found found;
  Bucket bucket(*this);
  for (uint64_t page = pages.begin; page < pages.end; ++page) {
    bucket.move_to(object, page);
    found.slots.push_back(bucket.find(tag_of(object, page)));
  }
  found.records = read(found.slots);
  for (size_t i = 0; i < pages.size(); ++i) {
    const PageRecord& record = found.records[i];
    if (record.object != object || record.page != pages.begin + i) found.slots[i] = kNoSlot;
  }
  return found;
}

void PageTable::read(SlotNumber first, std::span<PageRecord> records) const {
  records_.read(first * sizeof(PageRecord), records);
}

std::vector<PageRecord> PageTable::read(std::span<const SlotNumber> slots) const {
  std::vector<PageRecord> records(slots.size());
  for_each_run(slots, [&](size_t first, size_t count) {
    read(slots[first], std::span(records).subspan(first, count));
  });
  return records;
}

void PageTable::write(std::span<const SlotNumber> slots,
                      std::span<const PageRecord> records) const {
  for_each_run(slots, [&](size_t first, size_t count) {
    records_.write(slots[first] * sizeof(PageRecord), records.subspan(first, count));
  });
}

void PageTable::replace(std::span<const SlotNumber> slots,
                        std::span<const PageRecord> records) const {
  change_hints(slots, read(slots), false);
  write(slots, records);
  change_hints(slots, records, true);
}

void PageTable::change_hints(std::span<const SlotNumber> slots, std::span<const PageRecord> records,
                             bool add) const {
  Bucket bucket(*this);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] == kNoSlot || records[i].is_empty()) continue;
    bucket.move_to(records[i].object, records[i].page);
    if (add) {
      bucket.add(tag_of(records[i].object, records[i].page), slots[i]);
    } else {
      bucket.remove(slots[i]);
    }
  }
  bucket.save();
}

}  // namespace headrace
