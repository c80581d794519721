#include "frontend/front.h"

#include "volume/names.h"

namespace headrace {
namespace {

constexpr Duration kPathTime = std::chrono::seconds(5);
constexpr size_t kMostPaths = 16384;

class NodesOrDirect final : public Reader {
 public:
  NodesOrDirect(ObjectInfo info, std::shared_ptr<Reader> nodes, std::shared_ptr<Reader> direct)
      : info_(std::move(info)), nodes_(std::move(nodes)), direct_(std::move(direct)) {}

  const ObjectInfo& info() const override { return info_; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    try {
      if (nodes_ && !has_failed_) {
        nodes_->read(offset, out);
        return;
      }
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled) throw;
      has_failed_ = true;
    }
    direct_->read(offset, out);
  }

 private:
  ObjectInfo info_;
  std::shared_ptr<Reader> nodes_;
  std::shared_ptr<Reader> direct_;
  mutable std::atomic<bool> has_failed_{false};
};

// Null if they do not serve it, or not to this key.
std::shared_ptr<Reader> open_at_nodes(const Place& place, const ObjectInfo& info) {
  try {
    return place.store->intents(place.key) ? place.store->open_version(info) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

class Cached final : public Reader {
 public:
  Cached(std::shared_ptr<HostCache> cache, ObjectId id, std::shared_ptr<Reader> origin)
      : cache_(std::move(cache)), id_(id), origin_(std::move(origin)) {}

  const ObjectInfo& info() const override { return origin_->info(); }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    cache_->read(id_, *origin_, {offset, offset + out.size()}, out.data());
  }

  // False if any of it would have to be fetched.
  bool try_read(uint64_t offset, std::span<char> out) const {
    try {
      cache_->read(id_, NoOrigin(info()), {offset, offset + out.size()}, out.data());
      return true;
    } catch (const Miss&) {
      return false;
    }
  }

 private:
  struct Miss : std::exception {};
  struct NoOrigin final : Reader {
    explicit NoOrigin(const ObjectInfo& object) : of(object) {}
    const ObjectInfo& info() const override { return of; }
    void read(uint64_t /*offset*/, std::span<char> /*out*/) const override { throw Miss(); }

    const ObjectInfo& of;
  };

  std::shared_ptr<HostCache> cache_;
  ObjectId id_;
  std::shared_ptr<Reader> origin_;
};

// The kernel's read-ahead is enough for what is on this host, and ours would cost it a copy.
class AheadAfterMiss final : public Reader {
 public:
  AheadAfterMiss(std::shared_ptr<Cached> cached, const ReadAhead& read_ahead)
      : cached_(std::move(cached)), ahead_(read_ahead.wrap(cached_)) {}

  const ObjectInfo& info() const override { return cached_->info(); }

  void read(uint64_t offset, std::span<char> out) const override {
    if (!has_missed_ && cached_->try_read(offset, out)) return;
    has_missed_ = true;
    ahead_->read(offset, out);
  }

 private:
  std::shared_ptr<Cached> cached_;
  std::shared_ptr<Reader> ahead_;
  mutable std::atomic<bool> has_missed_{false};
};

}  // namespace

Front::Front(const FrontSettings& settings)
    : opener_(settings.opener),
      prefers_nodes_(settings.prefers_nodes),
      cache_(std::make_shared<HostCache>(settings.cache)),
      read_ahead_({.budget_bytes = settings.read_ahead_bytes,
                   .most_runs = 32,
                   .behind_bytes = 4 * kMiB,
                   .beyond_bytes = 2 * kMiB}) {}

std::optional<std::string> Front::directory_of(const volume::Tables& tables,
                                               const volume::Inode& file) {
  std::unique_lock lock(mutex_);
  if (since(cleared_at_) > kPathTime || directories_.size() >= kMostPaths) {
    directories_.clear();
    cleared_at_ = Clock::now();
  }
  if (const auto known = directories_.find({tables.volume(), file.parent});
      known != directories_.end())
    return known->second;
  lock.unlock();
  const volume::Inode nameless{.parent = file.parent};
  auto path = tables.get([&](volume::Scope& scope) { return volume::path_of(scope, nameless); });
  lock.lock();
  return directories_[{tables.volume(), file.parent}] = std::move(path);
}

std::shared_ptr<Reader> Front::open(const volume::Tables& tables, const volume::Inode& file,
                                    std::shared_ptr<Reader> direct) {
  const bool is_remote = direct->is_remote();
  if (!is_remote && !prefers_nodes_) return direct;
  const std::optional<std::string> directory = directory_of(tables, file);
  const Place place = opener_("headrace://" + tables.name()) / (directory.value_or("") + file.name);
  ObjectInfo info = direct->info();
  info.key = place.key;
  const auto nodes = directory && file.links > 0 ? open_at_nodes(place, info) : nullptr;
  if (!is_remote && !nodes) return direct;
  const auto cached =
      std::make_shared<Cached>(cache_, object_id(place.store->server(), info),
                               std::make_shared<NodesOrDirect>(info, nodes, std::move(direct)));
  return std::make_shared<AheadAfterMiss>(cached, read_ahead_);
}

}  // namespace headrace
