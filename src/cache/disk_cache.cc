#include "cache/disk_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "cache/eviction.h"

namespace headrace {
namespace {

// The name holds the layout's version. Another layout gets another folder.
constexpr std::string_view kFolderName = "pages-1";
constexpr uint64_t kFixedBytes = 32 * kKiB;
constexpr uint64_t kLargestDefaultBytes = 64 * kGiB;
// Victims are chosen a 64th at a time, and in a large cache from a sample of strips all over it.
constexpr uint64_t kScannedSlots = 65'536;
constexpr uint64_t kStripSlots = 512;
constexpr uint64_t kVictimShare = 64;
constexpr uint64_t kTouchIntervalUs = 20'000;
constexpr std::chrono::seconds kLongestLockWait{2};

// What is cached may be private, so a folder made here is its maker's alone.
std::string make_folder(const std::string& dir) {
  if (dir.empty()) throw Error(Code::kIo, "there is no folder of the user's own for a cache");
  std::error_code ignored;
  std::filesystem::create_directories((std::filesystem::path(dir) / "").parent_path().parent_path(),
                                      ignored);
  std::string folder = fmt::format("{}/{}", dir, kFolderName);
  if (::mkdir(dir.c_str(), 0700) != 0 && errno != EEXIST) throw system_error(errno, "create", dir);
  if (::mkdir(folder.c_str(), 0770) != 0 && errno != EEXIST)
    throw system_error(errno, "create", folder);
  return folder;
}

uint64_t slots_in(uint64_t bytes) {
  return (std::max(bytes, kSmallestCacheBytes) - kFixedBytes) /
         (kPageBytes + PageTable::kBytesPerSlot);
}

uint64_t checksum_of(ObjectId object, uint64_t page, std::string_view bytes, size_t index) {
  return hash_bytes(bytes.substr(index * kPageBytes, kPageBytes), hash_page(object, page));
}

}  // namespace

// A process that was stopped while it held the lock must not stop the others.
class DiskCache::Lock {
 public:
  explicit Lock(DiskCache& cache)
      : file_(cache.state_), start_(Clock::now()), threads_(cache.mutex_) {
    for (Duration pause(20); !file_.try_lock(kFirstByte);
         pause = std::min(2 * pause, Duration(1000))) {
      if (since(start_) > kLongestLockWait) {
        throw Error(Code::kIo, "{}: another process has held its lock too long", file_.path());
      }
      std::this_thread::sleep_for(pause);
    }
  }
  ~Lock() { file_.unlock(kFirstByte); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  static constexpr Interval kFirstByte{0, 1};

  const SharedFile& file_;
  Clock::time_point start_;
  std::lock_guard<std::mutex> threads_;
};

DiskCache::DiskCache(CacheOptions options)
    : options_(std::move(options)),
      folder_(make_folder(options_.dir)),
      state_(folder_ + "/state"),
      pages_(folder_ + "/pages", SharedFile::Mode::kCreateDirect),
      table_(folder_),
      forecasts_(folder_) {
  const Lock lock(*this);
  state_or_new(options_.disk_bytes);
}

uint64_t DiskCache::State::expected_checksum() const {
  return hash_bytes({reinterpret_cast<const char*>(this), offsetof(State, checksum)});
}

std::optional<DiskCache::State> DiskCache::read_state() {
  State state;
  state_.read(0, std::span(&state, 1));
  if (state.checksum != state.expected_checksum()) return std::nullopt;
  table_.assume(state.slots);
  return state;
}

void DiskCache::write_state(State state) const {
  state.checksum = state.expected_checksum();
  state_.write(0, std::span(&state, 1));
}

// Needs the lock.
DiskCache::State DiskCache::state_or_new(std::optional<uint64_t> bytes) {
  const std::optional<State> found = read_state();
  if (found && (!bytes || found->slots == slots_in(*bytes))) return *found;
  const uint64_t by_default = std::min(pages_.possible_size() / 2, kLargestDefaultBytes);
  State state{.slots = slots_in(options_.disk_bytes.value_or(by_default))};
  state_.shorten(0);  // If this process dies here, the next starts again.
  pages_.shorten(state.slots * kPageBytes);
  state.used_slots = table_.rebuild(state.slots);
  write_state(state);
  return state;
}

DiskCache::Usage DiskCache::usage() {
  std::optional<State> state = read_state();
  if (!state) {  // It was being written, or is damaged.
    const Lock lock(*this);
    state = state_or_new(std::nullopt);
  }
  const uint64_t used = state->used_slots * kPageBytes;
  return {std::min(state->slots * kPageBytes, std::max(used, pages_.possible_size())), used};
}

void DiskCache::read(ObjectId object, uint64_t first_page, std::span<char> bytes,
                     std::vector<bool>& present) {
  read_state();  // Another process may have resized it.
  auto [slots, records] = table_.find(object, {first_page, first_page + present.size()});
  const uint64_t now = wall_time_us();
  for (size_t i = 0; i < slots.size(); ++i) {
    const bool expired = options_.eviction == Eviction::kTtl &&
                         records[i].stored_at + static_cast<uint64_t>(options_.ttl.count()) < now;
    if (present[i] || expired) slots[i] = kNoSlot;
  }
  for_each_run(slots, [&](size_t first, size_t count) {
    const auto rest = bytes.subspan(first * kPageBytes);
    pages_.read(slots[first] * kPageBytes, rest.first(std::min(count * kPageBytes, rest.size())));
  });
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] == kNoSlot) continue;
    present[i] =
        records[i].checksum == checksum_of(object, first_page + i, {bytes.data(), bytes.size()}, i);
    if (!present[i] || now - std::exchange(records[i].used_at, now) < kTouchIntervalUs)
      slots[i] = kNoSlot;
  }
  try {
    table_.write(slots, records);  // Unlocked: at worst it undoes a newer record, which is a miss.
  } catch (const Error&) {         // NOLINT(bugprone-empty-catch): it can still be read.
  }
}

bool DiskCache::write(ObjectId object, uint64_t first_page, std::string_view bytes,
                      bool read_soon) {
  std::vector<PageRecord> records(divide_up(bytes.size(), kPageBytes));
  for (size_t i = 0; i < records.size(); ++i) {
    records[i] = {object, first_page + i, checksum_of(object, first_page + i, bytes, i)};
  }
  std::vector<SlotNumber> slots;
  {
    const Lock lock(*this);
    State state = state_or_new(std::nullopt);
    // A page that is here already, damaged or expired, keeps its slot.
    slots = table_.find(object, {first_page, first_page + records.size()}).slots;
    if (!allocate(state, slots)) return false;
    const uint64_t now = wall_time_us();
    for (PageRecord& record : records) record.stored_at = record.used_at = now;
    write_state(state);
    table_.replace(slots, records);
  }
  for_each_run(slots, [&](size_t first, size_t count) {
    const std::string_view run = bytes.substr(first * kPageBytes, count * kPageBytes);
    const uint64_t offset = slots[first] * kPageBytes;
    if (read_soon || !pages_.try_write_directly(offset, run)) pages_.write(offset, std::span(run));
  });
  return true;
}

void DiskCache::forget(ObjectId object, Interval pages) {
  const Lock lock(*this);
  state_or_new(std::nullopt);
  table_.replace(table_.find(object, pages).slots, std::vector<PageRecord>(pages.size()));
}

// Gives a slot to each page that has none.
bool DiskCache::allocate(State& state, std::vector<SlotNumber>& slots) {
  auto next = slots.begin();
  const auto wanted = [&] { return static_cast<uint64_t>(std::count(next, slots.end(), kNoSlot)); };
  const auto give = [&](uint64_t slot) {
    next = std::find(next, slots.end(), kNoSlot);
    *next = static_cast<SlotNumber>(slot);
  };
  if (state.used_slots < state.slots) {
    const uint64_t most = std::min(state.slots, pages_.possible_size() / kPageBytes);
    for (uint64_t count = wanted(); count > 0 && state.used_slots < most; --count)
      give(state.used_slots++);
  }
  if (state.used_slots < slots.size()) return false;
  for (int lists = 0; wanted() > 0;) {
    if (state.victims.size() == 0) {
      if (++lists > 3) return false;
      choose(state, slots.size());
    }
    std::vector<SlotNumber> victims(std::min(wanted(), state.victims.size()));
    state_.read(sizeof(State) + (state.victims.begin * sizeof(SlotNumber)), std::span(victims));
    state.victims.begin += victims.size();
    const std::vector<PageRecord> records = table_.read(victims);
    const uint64_t now = wall_time_us();
    for (size_t i = 0; i < victims.size(); ++i) {
      const bool is_reprieved =
          lists == 0 && Interval{state.chosen_at + 1, now + 1}.contains(records[i].used_at);
      if (victims[i] < state.used_slots && !is_reprieved &&
          std::ranges::count(slots, victims[i]) == 0) {
        give(victims[i]);
      }
    }
  }
  return true;
}

void DiskCache::choose(State& state, size_t least) {
  const uint64_t samples = divide_up(state.used_slots, kScannedSlots);
  std::vector<SlotNumber> sample;
  for (uint64_t first = state.next_scanned++ % samples * kStripSlots; first < state.used_slots;
       first += samples * kStripSlots) {
    for (uint64_t slot = first; slot < std::min(first + kStripSlots, state.used_slots); ++slot) {
      sample.push_back(static_cast<SlotNumber>(slot));
    }
  }
  state.chosen_at = wall_time_us();
  if (options_.eviction == Eviction::kPlanned) forecasts_.refresh();
  std::vector<SlotNumber> victims =
      choose_victims(table_.read(sample), std::max(least, sample.size() / kVictimShare),
                     options_.eviction, forecasts_);
  for (SlotNumber& victim : victims) victim = sample[victim];
  state_.write(sizeof(State), std::span(victims));
  state.victims = {0, victims.size()};
}

}  // namespace headrace
