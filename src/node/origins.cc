#include "node/origins.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "cluster/disk/disk_wire.h"
#include "cluster/prefix.h"
#include "cluster/wire.h"
#include "store/links.h"
#include "store/local_file.h"
#include "volume/store.h"

namespace headrace::node {
namespace {

constexpr size_t kMostReaders = 256;
// Each name that is asked for is remembered, whether a volume has it or not.
constexpr size_t kMostVolumes = 65536;

// A link or a pipe may be put in a file's place at any moment, so what was opened is what counts.
ObjectInfo look_at_file(const std::string& path) {
  const Descriptor file(path, O_PATH, "open");
  std::error_code failure;
  const auto real =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), failure);
  struct stat status = {};
  if (real != path || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    throw Error(Code::kUnsupported, "{}: is a link, or not a plain file", printable(path));
  return describe_file(path, status);
}

// A change within the tick of the file's last would leave its version the same.
void wait_out_tick(const ObjectInfo& file) {
  const int64_t tick_ms = file.changed_ns % 1'000'000'000 == 0 ? 2000 : 20;
  const int64_t age_ms = now_ms() - (file.changed_ns / 1'000'000);
  if (age_ms > -tick_ms && age_ms < tick_ms)
    sleep_interruptibly(std::chrono::milliseconds(tick_ms - age_ms));
}

// It may yet be made.
void warn_unless_usable(const Place& in_volume) {
  try {
    if (const std::string real = in_volume.store->without_links(in_volume.key);
        real != in_volume.key)
      warn(
          fmt::format("the origin {} is a link, and serves nothing: give {}", in_volume.key, real));
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    warn(fmt::format("the origin {} does not exist: {}", in_volume.key, error.what()));
  }
}

class GuardedStore final : public Store {
 public:
  GuardedStore(const Origins& origins, std::shared_ptr<Store> store, Origins::Guard guard)
      : origins_(origins), store_(std::move(store)), guard_(std::move(guard)) {}

  std::string server() const override { return store_->server(); }
  std::string query() const override { return store_->query(); }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    std::optional<ObjectInfo> object = allow(key, guard_.look).stat();
    if (object) object->key = key;
    return object;
  }
  std::vector<ObjectInfo> list(const std::string& folder) const override {
    return list_starting(folder, std::array{std::string()});
  }
  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    const Place place = allow(folder, guard_.look);
    std::vector<ObjectInfo> entries = place.store->list_starting(place.key, starts);
    count(folder, entries.size());
    for (ObjectInfo& entry : entries) entry.key.replace(0, place.key.size(), folder);
    return entries;
  }
  void walk(const std::string& folder, const Visit& visit) const override {
    if (folder.starts_with('/')) {  // Each link is checked.
      Store::walk(folder, visit);
      return;
    }
    const Place place = allow(folder, guard_.look);
    place.store->walk(place.key, [&](ObjectInfo entry) {
      count(folder, 1);
      entry.key.replace(0, place.key.size(), folder);
      visit(entry);
    });
  }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    return allow(key, guard_.read).open();
  }
  StoredChecksums checksums(const ObjectInfo& object) const override {
    const Place place = allow(object.key, guard_.look);
    ObjectInfo there = object;
    there.key = place.key;
    return place.store->checksums(there);
  }
  std::string without_links(const std::string& key) const override {
    return is_in_volume(key) ? origins_.resolve(key).key : key;
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists /*if_exists*/) override {
    throw Error(Code::kDenied, "{}: may only be read", key);
  }
  void remove(const std::string& key) override { create(key, IfExists::kFail); }

 private:
  void count(const std::string& folder, size_t entries) const {
    const uint64_t listed = listed_ += entries;
    if (listed > guard_.most_listed)
      throw Error(Code::kDenied, "{}: has too many files: a node lists {} for an intent",
                  printable(folder), format_count(guard_.most_listed));
  }

  // The store of a volume follows no link, so it gets the key that was checked.
  Place allow(const std::string& key, const std::function<void(const std::string&)>& check) const {
    const Place place = origins_.resolve(key + query());
    check(place.typed());
    return {place.store, is_in_volume(key) ? place.key : key};
  }

  const Origins& origins_;
  std::shared_ptr<Store> store_;
  Origins::Guard guard_;
  mutable std::atomic<uint64_t> listed_{0};
};

}  // namespace

Origins::Origins(const std::vector<OriginOptions>& origins, const Opener& opener)
    : opener_(opener) {
  for (const OriginOptions& origin : origins) {
    if (origin.place == kVolumeScheme) {  // All the catalog's volumes, each opened when asked for.
      origins_.push_back({{origin.place, "headrace", origin.zone}});
      continue;
    }
    Place place = opener(origin.place);
    if (cluster::is_on_disk(place.key)) {
      throw Error(Code::kUsage, "{}: a node's disk cannot be an origin, which tenants may read",
                  printable(place.key));
    }
    if (const auto* volume = dynamic_cast<const volume::VolumeStore*>(place.store.get())) {
      place.store = volume->for_node();
      warn_unless_usable(place);
    }
    const std::string typed = cluster::without_links(place.typed());
    if (!cluster::is_clean(typed))
      throw Error(Code::kUsage, "{}: an origin has no empty, '.' or '..' parts", printable(typed));
    if (!place.is_remote() && !place.stat())
      warn(fmt::format("the origin {} does not exist", typed));
    origins_.push_back({{typed, place.store->server(), origin.zone}, place.store});
  }
}

std::vector<cluster::OriginInfo> Origins::describe() const {
  std::vector<cluster::OriginInfo> infos;
  infos.reserve(origins_.size());
  for (const Origin& origin : origins_) infos.push_back(origin.info);
  return infos;
}

const Origins::Origin* Origins::find(std::string_view typed) const {
  const auto found = std::ranges::find_if(origins_, [typed](const Origin& origin) {
    return cluster::covers(origin.info.place, typed);
  });
  return found == origins_.end() || !cluster::is_clean(typed) ? nullptr : &*found;
}

bool Origins::has(std::string_view typed) const { return find(typed) != nullptr; }

Place Origins::locate(std::string_view typed) const {
  const Origin* const origin = find(typed);
  if (origin == nullptr) {
    throw Error(Code::kUnsupported, "{}: is not in one of the node's origins", printable(typed))
        .with_hint("`headrace status` lists them, and `headrace serve --origin` adds one");
  }
  return {origin->store ? origin->store : volume_of(typed),
          std::string(cluster::split_typed(typed).key)};
}

std::shared_ptr<Store> Origins::volume_of(std::string_view typed) const {
  const std::string root(volume_root_of(typed));
  const std::lock_guard lock(mutex_);
  if (const auto known = volumes_.find(root); known != volumes_.end()) return known->second;
  if (volumes_.size() == kMostVolumes)
    throw Error(Code::kDenied, "the node has been asked for {} volumes, which is its limit",
                format_count(kMostVolumes));
  const Place place = opener_(root);
  if (place.key != root)
    throw Error(Code::kUsage, "{}: is not the name of a volume", printable(root));
  return volumes_[root] = dynamic_cast<const volume::VolumeStore&>(*place.store).for_node();
}

Place Origins::resolve(std::string_view typed) const {
  Place place = locate(typed);
  if (place.is_remote() && !is_in_volume(typed)) return place;
  const std::string real = cluster::without_links(place.store->without_links(place.key));
  if (!has(real))
    throw Error(Code::kUnsupported, "{}: is a link out of the node's origins", printable(typed));
  return locate(real);
}

Opener Origins::guarded(const Guard& guard) const {
  struct Stores {
    std::mutex mutex;
    std::map<const Store*, std::shared_ptr<Store>> guarded;
  };
  return [this, guard, stores = std::make_shared<Stores>()](const std::string& typed) {
    Place place = locate(typed);
    const std::lock_guard lock(stores->mutex);
    std::shared_ptr<Store>& store = stores->guarded[place.store.get()];
    if (!store) store = std::make_shared<GuardedStore>(*this, place.store, guard);
    place.store = store;
    return place;
  };
}

std::shared_ptr<Reader> Origins::open(const ObjectVersion& object) const {
  const Place place = locate(object.place);
  const ObjectInfo claimed = cluster::info_of(object);
  // S3 itself checks the version and the size at each read.
  if (place.key.starts_with("s3:")) return place.store->open_version(claimed);
  const auto expect = [&](const ObjectInfo& found) {
    if (cluster::version_of(found, object.place) != object)
      throw Error(Code::kChanged, "{}: was replaced or changed", printable(place.key));
  };
  if (!place.is_remote()) {
    const ObjectInfo file = look_at_file(place.key);
    expect(file);
    wait_out_tick(file);
    return place.store->open_version(file);
  }
  std::unique_lock lock(mutex_);
  if (const auto known = readers_.find(object); known != readers_.end()) return known->second;
  lock.unlock();
  std::shared_ptr<Reader> reader = place.open();
  expect(reader->info());
  lock.lock();
  if (readers_.size() == kMostReaders) readers_.clear();
  return readers_[object] = std::move(reader);
}

void Origins::read(const ObjectVersion& object, uint64_t offset, std::span<char> out) const {
  const std::shared_ptr<Reader> reader = open(object);
  reader->read(offset, out);
  reader->check_unchanged();
}

}  // namespace headrace::node
