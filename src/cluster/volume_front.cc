#include "cluster/volume_front.h"

#include "cluster/cluster_reader.h"
#include "cluster/cluster_store.h"
#include "cluster/served_volume.h"
#include "store/links.h"

namespace headrace::cluster {
namespace {

// The choice lasts, so that a process never mixes two volumes of one name.
class Ways {
 public:
  Ways(std::shared_ptr<Store> own_store, std::shared_ptr<Client> nodes)
      : own(std::move(own_store)), client(std::move(nodes)), served_(make_served_volume(client)) {}

  Store& choose(const std::string& key) {
    if (Store* const known = chosen_) return *known;
    Store* store = own.get();
    try {
      own->stat(key);
    } catch (const Error& error) {
      const bool has_no_way = error.code() == Code::kNotFound || error.code() == Code::kIo;
      if (!has_no_way || error.errno_value() == ELOOP || !may_be_served(key)) throw;
      store = served_.get();
    }
    Store* first = nullptr;
    return chosen_.compare_exchange_strong(first, store) ? *store : *first;
  }

  const std::shared_ptr<Store> own;
  const std::shared_ptr<Client> client;

 private:
  bool may_be_served(const std::string& key) const {
    const auto view = client->view();
    return !view || std::ranges::any_of(view->members(), [&](const Member& member) {
      return std::ranges::any_of(member.origins, [&](const OriginInfo& origin) {
        return origin.place == kVolumeScheme ||
               (is_in_volume(origin.place) && volume_root_of(origin.place) == volume_root_of(key));
      });
    });
  }

  std::shared_ptr<Store> served_;
  std::atomic<Store*> chosen_{nullptr};
};

// With no node in between, where that can be.
class Nearest : public Store {
 public:
  explicit Nearest(std::shared_ptr<Ways> ways) : ways_(std::move(ways)) {}

  std::string server() const override { return ways_->own->server(); }
  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return ways_->choose(key).stat(key);
  }
  std::vector<ObjectInfo> list(const std::string& folder) const override {
    return ways_->choose(folder).list(folder);
  }
  void walk(const std::string& folder, const Visit& visit) const override {
    ways_->choose(folder).walk(folder, visit);
  }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    return ways_->choose(key).open(key);
  }
  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    return ways_->choose(object.key).open_version(object);
  }
  StoredChecksums checksums(const ObjectInfo& object) const override {
    return ways_->choose(object.key).checksums(object);
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return ways_->choose(key).create(key, if_exists);
  }
  void make_folder(const std::string& key) override { ways_->choose(key).make_folder(key); }
  bool move(const std::string& from, const std::string& to) override {
    return ways_->choose(from).move(from, to);
  }
  bool clone(const ObjectInfo& from, const std::string& to) override {
    return ways_->choose(to).clone(from, to);
  }
  std::string without_links(const std::string& key) const override {
    return ways_->choose(key).without_links(key);
  }
  void remove(const std::string& key) override { ways_->choose(key).remove(key); }
  void remove_many(std::span<const std::string> keys) override {
    if (!keys.empty()) ways_->choose(keys[0]).remove_many(keys);
  }
  std::shared_ptr<void> claim(const std::string& folder) override {
    return ways_->choose(folder).claim(folder);
  }

 protected:
  Ways& ways() const { return *ways_; }

 private:
  std::shared_ptr<Ways> ways_;
};

class Front final : public Nearest {
 public:
  explicit Front(const std::shared_ptr<Ways>& ways)
      : Nearest(ways), nearest_(std::make_shared<Nearest>(ways)) {}

  std::shared_ptr<Store> direct() const override { return nearest_; }

  std::shared_ptr<IntentSink> intents(const std::string& key) const override {
    return ways().client->route(key) ? ways().client : nullptr;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    std::shared_ptr<Reader> reader = Nearest::open(key);
    if (!has_catalog(key)) return reader;
    std::string real = without_links(key);
    if (!intents(real)) return reader;
    ObjectInfo object = reader->info();
    object.key = key;
    return make_reader(ways().client,
                       {std::move(object), std::move(real), 1, [reader] { return reader; }});
  }

  std::shared_ptr<Reader> open_sealed(const std::string& key) const override {
    return has_catalog(key) ? open(key) : ways().choose(key).open_sealed(key);
  }

  // If the key has a link in it, the nodes refuse it, and it is read directly.
  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    if (!has_catalog(object.key) || object.size == 0 || !intents(object.key))
      return Nearest::open_version(object);
    return make_reader(ways().client, {object, object.key, 1, [own = ways().own, object] {
                                         return own->open_version(object);
                                       }});
  }

 private:
  bool has_catalog(const std::string& key) const { return &ways().choose(key) == ways().own.get(); }

  std::shared_ptr<Store> nearest_;
};

}  // namespace

std::shared_ptr<Store> make_volume_front(std::shared_ptr<Store> own,
                                         std::shared_ptr<Client> client) {
  return std::make_shared<Front>(std::make_shared<Ways>(std::move(own), std::move(client)));
}

Opener with_served_volumes(Opener opener, ClusterSettings settings) {
  struct Shared {
    std::mutex mutex;
    Opener served;
  };
  return [opener = std::move(opener), settings = std::move(settings),
          shared = std::make_shared<Shared>()](const std::string& typed) {
    Place place = opener(typed);
    if (!is_in_volume(place.key)) return place;
    const std::lock_guard lock(shared->mutex);
    if (!shared->served) shared->served = with_cluster(opener, settings);
    return shared->served(typed).direct();
  };
}

}  // namespace headrace::cluster
