#include "cluster/served_volume.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cluster/cluster_reader.h"
#include "cluster/volume_calls.h"
#include "cluster/volume_writer.h"
#include "store/links.h"

namespace headrace::cluster {
namespace {

// So many of the longest keys fit a request.
constexpr size_t kRemovedAtOnce = 256;

std::shared_ptr<Reader> serve(std::shared_ptr<Client> client, const ObjectInfo& object,
                              std::string place, uint32_t copies) {
  return make_reader(
      std::move(client),
      {object, std::move(place), copies, [key = object.key]() -> std::shared_ptr<Reader> {
         throw Error(Code::kIo, "{}: this host has no catalog", printable(key));
       }});
}

std::shared_ptr<Reader> open_served(const std::shared_ptr<Client>& client, const std::string& key,
                                    std::string flags) {
  const Field answer = call_nodes(*client, {"GET", "stat", key, std::move(flags)});
  const auto found = answer.find("object");
  ObjectInfo object = found ? read_object(*found) : ObjectInfo();
  if (!found || object.is_folder || is_link(object) || is_special(object)) {
    const char* const why = object.is_folder ? "it is a folder" : "it leads to no regular file";
    throw Error(Code::kNotFound, "{}: cannot open: {}", printable(key),
                found ? why : "there is no such file")
        .with_errno(object.is_folder ? EISDIR : ENOENT);
  }
  std::string real = std::exchange(object.key, key);
  return serve(client, object, std::move(real),
               static_cast<uint32_t>(answer["copies"].integer(1, kMostCopies)));
}

// Nodes serve blocks only under a key that has no links. Most have none, so this looks the key up
// only once they have refused it.
class ListedReader final : public Reader {
 public:
  ListedReader(std::shared_ptr<Client> client, const ObjectInfo& object)
      : client_(std::move(client)), as_listed_(serve(client_, object, object.key, 1)) {}

  const ObjectInfo& info() const override { return as_listed_->info(); }
  bool is_remote() const override { return true; }
  bool forget(Interval range) const override { return current()->forget(range); }

  void read(uint64_t offset, std::span<char> out) const override {
    const std::shared_ptr<Reader> reader = current();
    try {
      reader->read(offset, out);
      return;
    } catch (const Error& error) {
      if (reader != as_listed_ ||
          (error.code() != Code::kNotFound && error.code() != Code::kChanged))
        throw;
    }
    const std::shared_ptr<Reader> found = open_served(client_, info().key, "");
    if (found->info().version != info().version)
      throw Error(Code::kChanged, "{}: changed after it was listed", printable(info().key));
    {
      const std::lock_guard lock(mutex_);
      looked_up_ = found;
    }
    found->read(offset, out);
  }

 private:
  std::shared_ptr<Reader> current() const {
    const std::lock_guard lock(mutex_);
    return looked_up_ ? looked_up_ : as_listed_;
  }

  std::shared_ptr<Client> client_;
  std::shared_ptr<Reader> as_listed_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Reader> looked_up_;
};

class ServedVolume final : public Store {
 public:
  explicit ServedVolume(std::shared_ptr<Client> client) : client_(std::move(client)) {}

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    const auto found = call_nodes(*client_, {"GET", "stat", key}).find("object");
    if (!found) return std::nullopt;
    ObjectInfo object = read_object(*found);
    object.key = key;
    return object;
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries;
    visit_all(folder, "", [&](const ObjectInfo& entry) { entries.push_back(entry); });
    return entries;
  }

  void walk(const std::string& folder, const Visit& visit) const override {
    visit_all(folder, "&deep", visit);
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    return open_served(client_, key, "");
  }

  std::shared_ptr<Reader> open_sealed(const std::string& key) const override {
    return open_served(client_, key, "&sealed");
  }

  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    // With no bytes to read, nothing else would check it.
    if (object.size == 0) return Store::open_version(object);
    return std::make_shared<ListedReader>(client_, object);
  }

  StoredChecksums checksums(const ObjectInfo& object) const override {
    const Field answer = call_nodes(*client_, {"GET", "stat", object.key, "&checksums"});
    const auto found = answer.find("object");
    return found && read_object(*found).version == object.version
               ? read_checksums(answer["checksums"])
               : StoredChecksums();
  }

  // A folder above what the tenant may see stays as it is.
  std::string without_links(const std::string& key) const override {
    try {
      return percent_decode(call_nodes(*client_, {"GET", "stat", key})["place"].text());
    } catch (const Error& error) {
      if (error.code() != Code::kDenied && error.code() != Code::kUnsupported) throw;
      return key;
    }
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return make_volume_writer(client_, key, if_exists);
  }

  void make_folder(const std::string& key) override {
    call_nodes(*client_, {"POST", "folders", key});
  }

  bool move(const std::string& from, const std::string& to) override {
    bool is_in_doubt = false;
    try {
      const VolumeCall call{"POST", "moves", from, "&to=" + percent_encode(to, "/:")};
      return call_nodes(*client_, call, &is_in_doubt)["moved"].boolean();
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound || !is_in_doubt || !stat(to)) throw;
      return true;
    }
  }

  bool clone(const ObjectInfo& from, const std::string& to) override {
    const std::string parameters =
        fmt::format("&version={}&to={}", percent_encode(from.version), percent_encode(to, "/:"));
    return call_nodes(*client_, {"POST", "clones", from.key, parameters})["cloned"].boolean();
  }

  void remove(const std::string& key) override { remove_many({&key, 1}); }

  void remove_many(std::span<const std::string> keys) override {
    while (!keys.empty()) {
      const std::string& first = keys.front();
      const auto pool = origin_of(first);
      Json places = Json::array();
      for (; !keys.empty() && places.size() < kRemovedAtOnce &&
             (places.empty() || origin_of(keys[0]) == pool);
           keys = keys.subspan(1)) {
        places.push_back(percent_encode(keys[0], "/:"));
      }
      call_nodes(*client_, {"POST", "removals", first, "", dump_json({{"places", places}})});
    }
  }

 private:
  std::string origin_of(const std::string& key) const {
    const auto route = client_->route(key);
    return route ? route->pool->origin.place : "";
  }

  void visit_all(const std::string& folder, std::string_view flags, const Visit& visit) const {
    for (std::string after;;) {
      const Field page = call_nodes(
          *client_, {"GET", "entries", folder, fmt::format("&after={}{}", after, flags)});
      for (const Field& field : page["entries"].elements()) {
        ObjectInfo entry = read_object(field);
        after = percent_encode(entry.key, "/");
        entry.key.insert(0, folder + "/");
        visit(entry);
      }
      if (!page["more"].boolean()) return;
    }
  }

  std::shared_ptr<Client> client_;
};

}  // namespace

std::shared_ptr<Store> make_served_volume(std::shared_ptr<Client> client) {
  return std::make_shared<ServedVolume>(std::move(client));
}

}  // namespace headrace::cluster
