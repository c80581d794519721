// This host's cache of remote objects: memory, then the disk, then one fetch from the origin.
// Nothing that goes wrong with the cache is an error; the reads go through.
#pragma once

#include <atomic>
#include <memory>

#include "base/buffer_pool.h"
#include "cache/claims.h"
#include "cache/disk_cache.h"
#include "cache/memory_cache.h"

namespace headrace {

// Thread-safe. A forked child must make its own.
class HostCache {
 public:
  struct Counters {
    std::atomic<uint64_t> hit_bytes{0};
    std::atomic<uint64_t> fetched_bytes{0};
    std::atomic<uint64_t> unstored_bytes{0};  // Fetched, and not taken by the disk.
  };

  explicit HostCache(CacheOptions options);

  const CacheOptions& options() const { return options_; }
  const Counters& counters() const { return counters_; }

  // `object` names what `origin` reads. With a null `out`, the range is only brought into the
  // cache.
  void read(ObjectId object, const Reader& origin, Interval range, char* out);
  void forget(ObjectId object, Interval range);

  // About the least time that a fetch takes: from one server, and from the furthest.
  std::atomic<Duration>& round_trip_to(const std::string& server);
  Duration longest_round_trip();

  // Zeros while there is no working disk.
  DiskCache::Usage usage();
  // How many running jobs have a forecast.
  size_t jobs();
  // Null while there is no working disk.
  std::unique_ptr<Forecast> start_forecast();

 private:
  struct Disk {
    explicit Disk(const CacheOptions& options)
        : pages(options), claims(pages.folder() + "/claims") {}

    DiskCache pages;
    SharedFile claims;
  };
  enum class Access : std::uint8_t { kRead, kWrite };

  // Calls `use` unless the disk has lately failed at such access. False if it did not succeed.
  template <typename Use>
  bool with_disk(Access access, const Use& use);
  Disk& open_disk();
  void look_up(ObjectId object, uint64_t first_page, std::span<char> bytes,
               std::vector<bool>& present);
  void read_pages(ObjectId object, const Reader& origin, uint64_t first_page, std::span<char> bytes,
                  bool must_keep);
  uint64_t fetch(ObjectId object, const Reader& origin, uint64_t first_page, std::span<char> bytes,
                 bool must_keep);

  CacheOptions options_;
  Counters counters_;
  MemoryCache memory_;
  Claims claims_;
  BufferPool buffers_{16 * kMiB};

  std::mutex servers_mutex_;
  std::map<std::string, std::atomic<Duration>> round_trips_;

  std::mutex opening_;
  std::unique_ptr<Disk> owned_disk_;
  std::atomic<Disk*> disk_{nullptr};
  std::array<std::atomic<Clock::time_point>, 2> resting_until_{};  // By Access.
  std::atomic<bool> has_warned_{false};
};

}  // namespace headrace
