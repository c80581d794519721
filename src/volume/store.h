// A volume as a store, whose keys are headrace://NAME/PATH. docs/places.md has the promises.
#pragma once

#include "store/place.h"

namespace headrace::volume {

class LazyVolume;
struct Path;

// Nothing is opened before the first use. A forked child may drop it, and must not use it.
class VolumeStore final : public Store {
 public:
  struct Page {
    std::vector<ObjectInfo> entries;
    bool is_last = true;
  };

  explicit VolumeStore(std::shared_ptr<LazyVolume> volume, bool is_for_node = false);

  // The same for a node, which acts on the very path that it has checked, and cannot know when a
  // reader has gone. Only `without_links` follows a path's links, and readers pin nothing.
  std::shared_ptr<VolumeStore> for_node() const;

  std::string server() const override;
  std::optional<ObjectInfo> stat(const std::string& key) const override;
  std::vector<ObjectInfo> list(const std::string& folder) const override;
  void walk(const std::string& folder, const Visit& visit) const override;
  std::shared_ptr<Reader> open(const std::string& key) const override;
  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override;
  StoredChecksums checksums(const ObjectInfo& object) const override;
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override;
  void make_folder(const std::string& key) override;
  bool move(const std::string& from, const std::string& to) override;
  bool clone(const ObjectInfo& from, const std::string& to) override;
  std::string without_links(const std::string& key) const override;
  void remove(const std::string& key) override { remove_many({&key, 1}); }
  void remove_many(std::span<const std::string> keys) override;
  std::shared_ptr<void> claim(const std::string& folder) override;

  // The part of `list`, or of `walk`, that follows `after`: a key without the folder's. A link to a
  // key that `may_show` denies is shown as one that leads nowhere.
  Page page(const std::string& folder, std::string_view after, bool is_deep,
            const std::function<bool(const std::string& key)>& may_show = {}) const;

  // Whether it is a directory that has one of its own.
  bool has_quota(const std::string& key) const;

  // A file in parts, which any processes may write in any order, and again. Nothing of it is kept
  // in memory between the calls. An id that has expired throws kNotFound.
  std::string begin_upload(const std::string& key, uint64_t expected_bytes = 0);
  void write_part(const std::string& key, std::string_view id, uint64_t offset,
                  std::string_view bytes);
  // Throws kState if bytes are missing. Returns the version, if the file still has that key.
  std::string finish_upload(const std::string& key, std::string_view id, uint64_t size,
                            IfExists if_exists);
  void abort_upload(const std::string& key, std::string_view id);

 private:
  Path path_of(const std::string& key) const;
  void visit_all(const std::string& folder, bool is_deep, const Visit& visit) const;

  std::shared_ptr<LazyVolume> volume_;
  std::string root_;
  bool is_for_node_;
};

// Makes the stores of one catalog's volumes, by name. An empty `catalog` is the default one.
// `pools` opens pools and attached files, and must not lead back to these stores.
std::function<std::shared_ptr<Store>(const std::string& name)> stores_of(std::string catalog,
                                                                         Opener pools);

}  // namespace headrace::volume
