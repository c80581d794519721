#include "support/remote_store.h"

#include "base/error.h"
#include "open/opener.h"
#include "store/directory_store.h"

namespace headrace {
namespace {

constexpr std::string_view kScheme = "far://";

ObjectInfo seen_from_afar(ObjectInfo info) {
  info.key.insert(0, kScheme);
  return info;
}

class RemoteReader final : public Reader {
 public:
  RemoteReader(std::shared_ptr<Reader> real, std::shared_ptr<Traffic> traffic)
      : real_(std::move(real)),
        traffic_(std::move(traffic)),
        info_(seen_from_afar(real_->info())) {}

  const ObjectInfo& info() const override { return info_; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    const auto now = make_directory_store()->stat(real_->info().key);
    if (!now || now->version != info_.version)
      throw Error(Code::kChanged, "{}: changed", info_.key);
    real_->read(offset, out);
    ++traffic_->reads;
    traffic_->bytes += out.size();
    if (info_.key.ends_with(".bin")) traffic_->token_bytes += out.size();
    if (traffic_->hook) traffic_->hook(info_.key, out);
  }

 private:
  std::shared_ptr<Reader> real_;
  std::shared_ptr<Traffic> traffic_;
  ObjectInfo info_;
};

class RemoteStore final : public Store {
 public:
  explicit RemoteStore(std::shared_ptr<Traffic> traffic) : traffic_(std::move(traffic)) {}

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    const auto info = real_->stat(path_of(key));
    return info ? std::optional(seen_from_afar(*info)) : std::nullopt;
  }
  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries = real_->list(path_of(folder));
    for (ObjectInfo& entry : entries) entry = seen_from_afar(entry);
    return entries;
  }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    return std::make_shared<RemoteReader>(real_->open(path_of(key)), traffic_);
  }
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return real_->create(path_of(key), if_exists);
  }
  void remove(const std::string& key) override { real_->remove(path_of(key)); }

 private:
  static std::string path_of(const std::string& key) { return key.substr(kScheme.size()); }

  std::shared_ptr<Store> real_ = make_directory_store();
  std::shared_ptr<Traffic> traffic_;
};

}  // namespace

Opener remote_opener(std::shared_ptr<Traffic> traffic) {
  return [store = std::make_shared<RemoteStore>(std::move(traffic)),
          local = make_opener()](const std::string& typed) {
    return typed.starts_with(kScheme) ? Place{store, typed} : local(typed);
  };
}

}  // namespace headrace
