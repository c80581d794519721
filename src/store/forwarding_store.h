// The base of a store that changes a little of what another does.
#pragma once

#include "store/store.h"

namespace headrace {

class ForwardingStore : public Store {
 public:
  explicit ForwardingStore(std::shared_ptr<Store> inner) : inner_(std::move(inner)) {}

  std::string server() const override { return inner_->server(); }
  std::string query() const override { return inner_->query(); }
  std::shared_ptr<Store> direct() const override { return inner_->direct(); }
  std::shared_ptr<IntentSink> intents(const std::string& key) const override {
    return inner_->intents(key);
  }
  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return inner_->stat(key);
  }
  std::vector<ObjectInfo> list(const std::string& folder) const override {
    return inner_->list(folder);
  }
  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    return inner_->list_starting(folder, starts);
  }
  void walk(const std::string& folder, const Visit& visit) const override {
    inner_->walk(folder, visit);
  }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    return wrap(inner_->open(key));
  }
  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    return wrap(inner_->open_version(object));
  }
  std::shared_ptr<Reader> open_sealed(const std::string& key) const override {
    return wrap(inner_->open_sealed(key));
  }
  StoredChecksums checksums(const ObjectInfo& object) const override {
    return inner_->checksums(object);
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return inner_->create(key, if_exists);
  }
  std::unique_ptr<PartWriter> create_in_parts(const std::string& key, Parts parts) override {
    return inner_->create_in_parts(key, parts);
  }
  void make_folder(const std::string& key) override { inner_->make_folder(key); }
  bool move(const std::string& from, const std::string& to) override {
    return inner_->move(from, to);
  }
  bool clone(const ObjectInfo& from, const std::string& to) override {
    return inner_->clone(from, to);
  }
  std::string without_links(const std::string& key) const override {
    return inner_->without_links(key);
  }
  void remove(const std::string& key) override { inner_->remove(key); }
  void remove_many(std::span<const std::string> keys) override { inner_->remove_many(keys); }
  void clear_abandoned(const std::string& key, Duration idle) override {
    inner_->clear_abandoned(key, idle);
  }
  void clear_abandoned_at(const std::string& key, Duration idle) override {
    inner_->clear_abandoned_at(key, idle);
  }
  std::vector<std::string> unfinished(const std::string& key) const override {
    return inner_->unfinished(key);
  }
  std::shared_ptr<void> claim(const std::string& folder) override { return inner_->claim(folder); }
  std::optional<unsigned> replication(const std::string& key) const override {
    return inner_->replication(key);
  }
  void set_replication(const std::string& key, unsigned copies) override {
    inner_->set_replication(key, copies);
  }

 protected:
  const std::shared_ptr<Store>& inner() const { return inner_; }

  // Every reader passes through this.
  virtual std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const { return reader; }

 private:
  std::shared_ptr<Store> inner_;
};

}  // namespace headrace
