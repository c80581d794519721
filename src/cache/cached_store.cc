#include "cache/cached_store.h"

#include "base/exit_gate.h"
#include "base/meter.h"
#include "store/forwarding_store.h"

namespace headrace {
namespace {

class TimedReader final : public Reader {
 public:
  TimedReader(std::shared_ptr<Reader> real, std::atomic<Duration>& round_trip)
      : real_(std::move(real)), round_trip_(round_trip) {}

  const ObjectInfo& info() const override { return real_->info(); }
  bool forget(Interval range) const override { return real_->forget(range); }

  // The estimate falls at once and rises slowly, since a longer time is mostly spent in queues.
  void read(uint64_t offset, std::span<char> out) const override {
    const ExitGate gate;
    const Meter::Fetch fetch;
    real_->read(offset, out);
    const Duration taken = fetch.elapsed();
    const Duration known = round_trip_;
    round_trip_ =
        std::min(taken, known + ((std::min(taken, 100 * known) - known) / 1024) + Duration(1));
  }

 private:
  std::shared_ptr<Reader> real_;
  std::atomic<Duration>& round_trip_;
};

// The origin's reads are pinned to its version, and so are the pages' names.
class CachedReader final : public Reader {
 public:
  CachedReader(std::shared_ptr<Reader> origin, const std::string& server,
               std::shared_ptr<HostCache> cache)
      : origin_(std::move(origin), cache->round_trip_to(server)),
        cache_(std::move(cache)),
        id_(object_id(server, origin_.info())) {}

  const ObjectInfo& info() const override { return origin_.info(); }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    cache_->read(id_, origin_, {offset, offset + out.size()}, out.data());
  }

  void fetch(Interval range) const override { cache_->read(id_, origin_, range, nullptr); }

  bool forget(Interval range) const override {
    cache_->forget(id_, range);
    origin_.forget(range);
    return true;
  }

 private:
  TimedReader origin_;
  std::shared_ptr<HostCache> cache_;
  ObjectId id_;
};

class CachedStore final : public ForwardingStore {
 public:
  CachedStore(std::shared_ptr<Store> origin, std::shared_ptr<HostCache> cache)
      : ForwardingStore(std::move(origin)), cache_(std::move(cache)) {}

  const std::shared_ptr<HostCache>& cache() const { return cache_; }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    const ExitGate gate;
    return ForwardingStore::stat(key);
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    const ExitGate gate;
    return ForwardingStore::list(folder);
  }

  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    const ExitGate gate;
    return ForwardingStore::list_starting(folder, starts);
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    const ExitGate gate;
    return ForwardingStore::open(key);
  }

 protected:
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const override {
    // With no version, a later object of the same size could not be told from this one.
    if (reader->info().version.empty() || !reader->is_remote()) return reader;
    return std::make_shared<CachedReader>(std::move(reader), server(), cache_);
  }

 private:
  std::shared_ptr<HostCache> cache_;
};

}  // namespace

Opener with_cache(Opener opener, const CacheSettings& settings) {
  return with_cache(std::move(opener), std::make_shared<HostCache>(resolve(settings)));
}

Opener with_cache(Opener opener, std::shared_ptr<HostCache> cache) {
  return [opener = std::move(opener), cache = std::move(cache)](const std::string& typed) {
    Place place = opener(typed);
    if (place.is_far()) place.store = std::make_shared<CachedStore>(place.store, cache);
    return place;
  };
}

std::shared_ptr<HostCache> cache_of(const Place& place) {
  const auto* cached = dynamic_cast<const CachedStore*>(place.store.get());
  return cached == nullptr ? nullptr : cached->cache();
}

}  // namespace headrace
