#include "cache/host_cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/meter.h"
#include "base/settings.h"

namespace headrace {
namespace {

// Reads of up to this many pages are kept in memory too: indexes, checksums and single documents.
constexpr uint64_t kSmallPages = 4;
// Fetching this many pages again is cheaper than a second request.
constexpr size_t kBridgedPages = 4;
constexpr std::chrono::seconds kRest{10};

// The first stretch of absent pages from `from` on. Empty if there is none.
Interval next_gap(const std::vector<bool>& present, size_t from) {
  const size_t begin =
      std::find(present.begin() + static_cast<ptrdiff_t>(from), present.end(), false) -
      present.begin();
  size_t end = begin;
  for (size_t at = begin; at < present.size() && at <= end + kBridgedPages; ++at) {
    if (!present[at]) end = at + 1;
  }
  return {begin, end};
}

std::span<char> part_of(std::span<char> bytes, Interval pages) {
  const auto rest = bytes.subspan(pages.begin * kPageBytes);
  return rest.first(std::min(pages.size() * kPageBytes, rest.size()));
}

}  // namespace

HostCache::HostCache(CacheOptions options)
    : options_(std::move(options)), memory_(options_.memory_bytes) {}

HostCache::Disk& HostCache::open_disk() {
  const std::lock_guard lock(opening_);
  if (!owned_disk_) {
    // The threads that queued behind a failure need not repeat it.
    if (Clock::now() < resting_until_[0].load()) throw Error(Code::kIo, "it has just failed");
    try {
      owned_disk_ = std::make_unique<Disk>(options_);
    } catch (const Error&) {
      for (auto& until : resting_until_) until = Clock::now() + kRest;
      throw;
    }
    disk_ = owned_disk_.get();
  }
  return *owned_disk_;
}

template <typename Use>
bool HostCache::with_disk(Access access, const Use& use) {
  std::atomic<Clock::time_point>& resting_until = resting_until_[static_cast<size_t>(access)];
  if (options_.disk_bytes == 0 || Clock::now() < resting_until.load()) return false;
  try {
    Disk* const open = disk_;
    use(open != nullptr ? *open : open_disk());
    return true;
  } catch (const Error& problem) {
    resting_until = Clock::now() + kRest;
    if (!has_warned_.exchange(true)) {
      warn(fmt::format("reading through, since the cache fails: {}", problem.what()));
    }
    return false;
  }
}

void HostCache::read(ObjectId object, const Reader& origin, Interval range, char* out) {
  const uint64_t size = origin.info().size;
  if (range.begin > range.end || range.end > size) {
    throw Error(Code::kUsage, "{}: has no byte {}", origin.info().key, range.end - 1);
  }
  if (range.size() == 0) return;
  const Interval pages = pages_of(range);
  if (out != nullptr && pages.size() <= kSmallPages &&
      memory_.read_all(object, range.begin, {out, range.size()})) {
    counters_.hit_bytes += range.size();
    Meter::note(Meter::kHitByte, range.size());
    return;
  }
  for (uint64_t page = pages.begin; page < pages.end; page += DiskCache::kMostPages) {
    const Interval part{
        page * kPageBytes,
        std::min(std::min(page + DiskCache::kMostPages, pages.end) * kPageBytes, size)};
    const Interval wanted{std::max(part.begin, range.begin), std::min(part.end, range.end)};
    char* const into = out == nullptr ? nullptr : out + (wanted.begin - range.begin);
    if (into != nullptr && wanted == part) {
      read_pages(object, origin, page, {into, part.size()}, false);
      continue;
    }
    const Buffer buffer = buffers_.acquire(part.size());
    read_pages(object, origin, page, {buffer.get(), part.size()}, into == nullptr);
    if (into != nullptr)
      std::copy_n(buffer.get() + (wanted.begin - part.begin), wanted.size(), into);
  }
}

void HostCache::look_up(ObjectId object, uint64_t first_page, std::span<char> bytes,
                        std::vector<bool>& present) {
  memory_.read(object, first_page, bytes, present);
  if (next_gap(present, 0).size() == 0) return;
  with_disk(Access::kRead,
            [&](Disk& disk) { disk.pages.read(object, first_page, bytes, present); });
}

// With `must_keep`, what the disk does not take stays in memory.
void HostCache::read_pages(ObjectId object, const Reader& origin, uint64_t first_page,
                           std::span<char> bytes, bool must_keep) {
  std::vector<bool> present(divide_up(bytes.size(), kPageBytes));
  const bool is_small = present.size() <= kSmallPages;
  look_up(object, first_page, bytes, present);
  uint64_t fetched_bytes = 0;
  for (Interval gap = next_gap(present, 0); gap.size() > 0; gap = next_gap(present, gap.end)) {
    const Disk* const disk = disk_;
    const Claims::Claim claim(claims_, disk != nullptr ? &disk->claims : nullptr, object,
                              {first_page + gap.begin, first_page + gap.end});
    look_up(object, first_page, bytes, present);  // Somebody may have fetched it meanwhile.
    const std::vector<bool> settled(present.begin(),
                                    present.begin() + static_cast<ptrdiff_t>(gap.end));
    for (Interval part = next_gap(settled, gap.begin); part.size() > 0;
         part = next_gap(settled, part.end)) {
      fetched_bytes += fetch(object, origin, first_page + part.begin, part_of(bytes, part),
                             must_keep || is_small);
    }
    std::fill_n(present.begin(), gap.end, true);
  }
  counters_.hit_bytes += bytes.size() - fetched_bytes;
  Meter::note(Meter::kHitByte, bytes.size() - fetched_bytes);
  if (is_small) memory_.write(object, first_page, {bytes.data(), bytes.size()});
}

uint64_t HostCache::fetch(ObjectId object, const Reader& origin, uint64_t first_page,
                          std::span<char> bytes, bool must_keep) {
  origin.read(first_page * kPageBytes, bytes);
  counters_.fetched_bytes += bytes.size();
  Meter::note(Meter::kFetchedByte, bytes.size());
  const std::string_view fetched(bytes.data(), bytes.size());
  bool is_stored = false;
  const bool disk_works = with_disk(Access::kWrite, [&](Disk& disk) {
    is_stored = disk.pages.write(object, first_page, fetched, must_keep);
  });
  if (!disk_works && options_.disk_bytes != 0) Meter::note(Meter::kFallback);
  if (!is_stored) counters_.unstored_bytes += bytes.size();
  if (!is_stored && must_keep) memory_.write(object, first_page, fetched);
  return bytes.size();
}

void HostCache::forget(ObjectId object, Interval range) {
  memory_.forget(object, pages_of(range));
  // A disk that cannot forget must not be read.
  with_disk(Access::kRead, [&](Disk& disk) { disk.pages.forget(object, pages_of(range)); });
}

std::atomic<Duration>& HostCache::round_trip_to(const std::string& server) {
  const std::lock_guard lock(servers_mutex_);
  return round_trips_.try_emplace(server, std::chrono::seconds(1)).first->second;
}

Duration HostCache::longest_round_trip() {
  const std::lock_guard lock(servers_mutex_);
  Duration longest{};
  for (const auto& [server, time] : round_trips_) longest = std::max(longest, time.load());
  return longest;
}

DiskCache::Usage HostCache::usage() {
  DiskCache::Usage usage;
  if (Clock::now() < resting_until_[0].load()) return usage;
  with_disk(Access::kWrite, [&](Disk& disk) { usage = disk.pages.usage(); });
  return usage;
}

size_t HostCache::jobs() {
  const Disk* const disk = disk_;
  return disk == nullptr ? 0 : count_forecasts(disk->pages.folder());
}

std::unique_ptr<Forecast> HostCache::start_forecast() {
  std::unique_ptr<Forecast> forecast;
  try {
    const Disk* const disk = disk_;
    if (disk != nullptr) forecast = std::make_unique<Forecast>(disk->pages.folder());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job then goes unannounced.
  }
  return forecast;
}

}  // namespace headrace
