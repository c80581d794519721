#include "cluster/disk/disk_store.h"

#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cluster/disk/disk_reader.h"
#include "cluster/disk/disk_writer.h"
#include "store/capacity.h"

namespace headrace::cluster {
namespace {

class DiskStore final : public Store, public Gauge {
 public:
  explicit DiskStore(const std::string& root) : link_(std::make_shared<DiskLink>(root)) {}

  std::string server() const override { return link_->node().origin(); }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return look_up(key, "look up");
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries;
    const std::string prefix = folder + "/";
    for (bool has_more = true; has_more;) {
      const std::string after = entries.empty() ? "" : entries.back().key.substr(prefix.size());
      const Field page = link_->ask({.route = is_root(folder) ? "" : "entries",
                                     .key = folder,
                                     .action = "list",
                                     .parameters = "&after=" + percent_encode(after)});
      const std::vector<Field> found = page["entries"].elements();
      for (const Field& entry : found)
        entries.emplace_back(read_disk_entry(entry)).key.insert(0, prefix);
      has_more = page["more"].boolean() && !found.empty();
    }
    return entries;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    std::optional<ObjectInfo> object = look_up(key, "open");
    if (object && !object->is_folder) return make_disk_reader(link_, std::move(*object));
    throw Error(Code::kNotFound, "{}: cannot open: {}", printable(key),
                object ? "it is a folder" : "there is no such object")
        .with_errno(object ? EISDIR : ENOENT);
  }

  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    if (object.version.empty()) return Store::open_version(object);
    return make_disk_reader(link_, object);
  }

  std::shared_ptr<Reader> open_known(const std::string& key, uint64_t size) const override {
    return make_disk_reader(link_, {.key = key, .size = size});
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return make_disk_writer(link_, key, if_exists);
  }

  void put(const std::string& key, std::string_view bytes) override {
    put_on_disk(link_, key, bytes);
  }

  void make_folder(const std::string& key) override {
    if (!is_root(key))
      link_->send({.method = "POST", .route = "folders", .key = key, .action = "make the folder"});
  }

  void remove(const std::string& key) override { remove_many({&key, 1}); }

  void remove_many(std::span<const std::string> keys) override {
    while (!keys.empty()) {
      const std::string_view disk = link_->split(keys.front()).disk;
      Json paths = Json::array();
      for (const std::string& key : keys.first(std::min(keys.size(), kMostDiskRemovals))) {
        const DiskLink::Parts parts = link_->split(key);
        if (parts.disk != disk) break;
        paths.push_back(percent_encode(parts.path, "/"));
      }
      link_->send({.method = "POST",
                   .route = "removals",
                   .key = keys.front(),
                   .action = paths.size() == 1 ? "remove" : "remove it and others",
                   .body = dump_json({{"keys", paths}})});
      keys = keys.subspan(paths.size());
    }
  }

  void clear_abandoned(const std::string& key, Duration idle) override {
    clear(key, idle, "&deep");
  }

  void clear_abandoned_at(const std::string& key, Duration idle) override { clear(key, idle, ""); }

  Capacity capacity(const std::string& key) const override {
    const Field answer =
        link_->ask({.route = "capacity", .key = key, .action = "find the free space"});
    return {answer["total_bytes"].integer(), answer["free_bytes"].integer()};
  }

 private:
  bool is_root(const std::string& key) const { return link_->split(key).disk.empty(); }

  std::optional<ObjectInfo> look_up(const std::string& key, std::string_view action) const {
    const Field answer =
        link_->ask({.route = is_root(key) ? "" : "stat", .key = key, .action = action});
    if (is_root(key)) return ObjectInfo{.key = key, .is_folder = true};
    const std::optional<Field> found = answer.find("object");
    if (!found) return std::nullopt;
    ObjectInfo object = read_disk_entry(*found);
    object.key = key;
    return object;
  }

  void clear(const std::string& key, Duration idle, std::string_view depth) {
    link_->send(
        {.method = "DELETE",
         .route = "abandoned",
         .key = key,
         .action = "clear unfinished writes",
         .parameters = fmt::format("&idle_ms={}{}", idle / std::chrono::milliseconds(1), depth)});
  }

  std::shared_ptr<DiskLink> link_;
};

}  // namespace

std::shared_ptr<Store> make_disk_store(const std::string& root) {
  return std::make_shared<DiskStore>(root);
}

}  // namespace headrace::cluster
