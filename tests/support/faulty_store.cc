#include "support/faulty_store.h"

#include "store/directory_store.h"

namespace headrace {
namespace {

class FaultyReader final : public Reader {
 public:
  FaultyReader(std::shared_ptr<Reader> real, Fault fault)
      : real_(std::move(real)), fault_(std::move(fault)) {}

  const ObjectInfo& info() const override { return real_->info(); }
  void read(uint64_t offset, std::span<char> out) const override {
    fault_("read", info().key);
    real_->read(offset, out);
  }

 private:
  std::shared_ptr<Reader> real_;
  Fault fault_;
};

class FaultyWriter final : public Writer {
 public:
  FaultyWriter(std::unique_ptr<Writer> real, std::string key, Fault fault)
      : real_(std::move(real)), key_(std::move(key)), fault_(std::move(fault)) {}

  void append(std::string_view bytes) override {
    fault_("append", key_);
    real_->append(bytes);
  }
  void commit() override {
    fault_("commit", key_);
    real_->commit();
  }

 private:
  std::unique_ptr<Writer> real_;
  std::string key_;
  Fault fault_;
};

class FaultyStore final : public Store {
 public:
  explicit FaultyStore(Fault fault) : fault_(std::move(fault)) {}

  std::optional<ObjectInfo> stat(const std::string& key) const override { return real_->stat(key); }
  std::vector<ObjectInfo> list(const std::string& key) const override { return real_->list(key); }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    return std::make_shared<FaultyReader>(real_->open(key), fault_);
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return std::make_unique<FaultyWriter>(real_->create(key, if_exists), key, fault_);
  }
  void remove(const std::string& key) override {
    fault_("remove", key);
    real_->remove(key);
  }

 private:
  std::shared_ptr<Store> real_ = make_directory_store();
  Fault fault_;
};

}  // namespace

Opener faulty_opener(Fault fault) {
  return [store = std::make_shared<FaultyStore>(std::move(fault))](const std::string& key) {
    return Place{store, key};
  };
}

}  // namespace headrace
