#include "frontend/fuse/front.h"

#include "cache/cached_store.h"
#include "cluster/cluster_store.h"
#include "store/forwarding_store.h"
#include "volume/names.h"

namespace headrace::fuse {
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

// Hands one reader to the cache, under the name of the volume's store.
class OneFile final : public ForwardingStore {
 public:
  OneFile(std::shared_ptr<Store> store, std::shared_ptr<Reader> reader)
      : ForwardingStore(std::move(store)), reader_(std::move(reader)) {}

  std::shared_ptr<Reader> open_version(const ObjectInfo& /*object*/) const override {
    return reader_;
  }

 private:
  std::shared_ptr<Reader> reader_;
};

}  // namespace

Front::Front(const Settings& settings)
    : root_("headrace://" + settings.volume),
      opener_(cluster::with_cluster(settings.opener, settings.cluster)),
      has_cluster_(!cluster::resolve(settings.cluster).nodes.empty()),
      cache_(std::make_shared<HostCache>(settings.cache)),
      read_ahead_({.budget_bytes = 256 * kMiB,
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
  if (const auto known = directories_.find(file.parent); known != directories_.end())
    return known->second;
  lock.unlock();
  const volume::Inode nameless{.parent = file.parent};
  auto path = tables.get([&](volume::Scope& scope) { return volume::path_of(scope, nameless); });
  lock.lock();
  return directories_[file.parent] = std::move(path);
}

std::shared_ptr<Reader> Front::open(const volume::Tables& tables, const volume::Inode& file,
                                    std::shared_ptr<Reader> direct) {
  const bool is_remote = direct->is_remote();
  if (!is_remote && !has_cluster_) return direct;
  try {
    const std::optional<std::string> directory = directory_of(tables, file);
    Place place = opener_(root_) / (directory.value_or("") + file.name);
    ObjectInfo info = direct->info();
    info.key = place.key;
    std::shared_ptr<Reader> nodes;
    if (directory && file.links > 0 && place.store->intents(place.key))
      nodes = place.store->open_version(info);
    if (!is_remote && !nodes) return direct;
    place.store = std::make_shared<OneFile>(place.store,
                                            std::make_shared<NodesOrDirect>(info, nodes, direct));
    const Opener cached = with_cache([&](const std::string&) { return place; }, cache_);
    return read_ahead_.wrap(cached(place.key).store->open_version(info));
  } catch (const Error&) {
    return read_ahead_.wrap(std::move(direct));
  }
}

}  // namespace headrace::fuse
