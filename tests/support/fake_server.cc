#include "support/fake_server.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/error.h"
#include "open/opener.h"

namespace headrace {

class FakeServer::ObjectReader final : public Reader {
 public:
  ObjectReader(std::shared_ptr<const FakeServer> server, std::shared_ptr<const Object> object)
      : server_(std::move(server)), object_(std::move(object)) {}

  const ObjectInfo& info() const override { return object_->info; }
  bool is_remote() const override { return true; }
  void read(uint64_t offset, std::span<char> out) const override {
    if (out.empty()) return;
    server_->fault("read", info().key);
    if (server_->find(info().key) != object_)
      throw Error(Code::kChanged, "{}: changed", info().key);
    if (object_->bytes.copy(out.data(), out.size(), offset) != out.size()) {
      throw std::out_of_range("a read past the end");
    }
    if (server_->flips && server_->flips("read", info().key)) out[0] ^= 1;
  }

 private:
  std::shared_ptr<const FakeServer> server_;
  std::shared_ptr<const Object> object_;
};

class FakeServer::ObjectWriter final : public Writer {
 public:
  ObjectWriter(FakeServer& server, std::string key, IfExists if_exists)
      : server_(server), key_(std::move(key)), if_exists_(if_exists) {}

  void append(std::string_view bytes) override { bytes_ += bytes; }
  void commit() override {
    server_.fault("commit", key_);
    if (server_.flips && server_.flips("commit", key_)) bytes_.at(0) ^= 1;
    const std::lock_guard lock(server_.mutex_);
    if (if_exists_ == IfExists::kFail && server_.objects_.contains(key_)) {
      throw Error(Code::kExists, "{}: exists", key_);
    }
    version_ = std::to_string(++server_.versions_);
    server_.objects_[key_] =
        std::make_shared<const Object>(Object{{key_, bytes_.size(), version_}, bytes_});
  }
  std::string version() const override { return version_; }

 private:
  FakeServer& server_;
  std::string key_;
  IfExists if_exists_;
  std::string bytes_;
  std::string version_;
};

Opener FakeServer::opener() {
  return [self = shared_from_this(), local = make_opener()](const std::string& typed) {
    if (!has_scheme(typed)) return local(typed);
    return Place{self, typed.substr(0, typed.find_last_not_of('/') + 1)};
  };
}

std::shared_ptr<const FakeServer::Object> FakeServer::find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<const FakeServer::Object>> FakeServer::below(
    const std::string& folder) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const Object>> found;
  for (auto at = objects_.lower_bound(folder + "/"); at != objects_.lower_bound(folder + "0");
       ++at) {
    found.push_back(at->second);
  }
  return found;
}

std::map<std::string, std::string> FakeServer::contents(const std::string& folder) const {
  std::map<std::string, std::string> contents;
  for (const auto& object : below(folder)) {
    contents[object->info.key.substr(folder.size() + 1)] = object->bytes;
  }
  return contents;
}

std::optional<ObjectInfo> FakeServer::stat(const std::string& key) const {
  fault("stat", key);
  if (const auto object = find(key)) return object->info;
  if (key != kRoot && below(key).empty()) return std::nullopt;
  return ObjectInfo{.key = key, .is_folder = true};
}

std::vector<ObjectInfo> FakeServer::list(const std::string& folder) const {
  fault("list", folder);
  std::vector<ObjectInfo> entries;
  for (const auto& object : below(folder)) {
    const size_t slash = object->info.key.find('/', folder.size() + 1);
    if (slash == std::string::npos) {
      entries.push_back(object->info);
    } else if (const std::string key = object->info.key.substr(0, slash);
               entries.empty() || entries.back().key != key || !entries.back().is_folder) {
      entries.push_back({.key = key, .is_folder = true});
    }
  }
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return std::tie(entry.key, entry.is_folder); });
  return entries;
}

void FakeServer::walk(const std::string& folder, const Visit& visit) const {
  fault("list", folder);
  for (const auto& object : below(folder)) visit(object->info);
}

std::shared_ptr<Reader> FakeServer::open(const std::string& key) const {
  auto object = find(key);
  if (!object) throw Error(Code::kNotFound, "{}: no such object", key);
  return std::make_shared<ObjectReader>(shared_from_this(), std::move(object));
}

StoredChecksums FakeServer::checksums(const ObjectInfo& object) const {
  const auto found = find(object.key);
  if (!has_checksums || !found || found->info.version != object.version) return {};
  return {.crc32c = crc32c(found->bytes)};
}

std::unique_ptr<Writer> FakeServer::create(const std::string& key, IfExists if_exists) {
  return std::make_unique<ObjectWriter>(*this, key, if_exists);
}

void FakeServer::remove(const std::string& key) {
  fault("remove", key);
  const std::lock_guard lock(mutex_);
  objects_.erase(key);
}

}  // namespace headrace
