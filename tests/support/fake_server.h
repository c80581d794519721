// A remote store in memory, with flat keys like S3's, that fails on cue.
#pragma once

#include <map>
#include <mutex>

#include "store/place.h"
#include "support/faulty_store.h"

namespace headrace {

class FakeServer final : public Store, public std::enable_shared_from_this<FakeServer> {
 public:
  // Its keys start with this.
  static constexpr std::string_view kRoot = "s3://fake";

  Place at(std::string_view name) { return Place{shared_from_this(), std::string(kRoot)} / name; }
  // Opens its own keys, and local paths.
  Opener opener();
  // By name below `folder`.
  std::map<std::string, std::string> contents(const std::string& folder) const;

  std::optional<ObjectInfo> stat(const std::string& key) const override;
  std::vector<ObjectInfo> list(const std::string& folder) const override;
  void walk(const std::string& folder, const Visit& visit) const override;
  std::shared_ptr<Reader> open(const std::string& key) const override;
  StoredChecksums checksums(const ObjectInfo& object) const override;
  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override;
  void remove(const std::string& key) override;

  // Also called before each "stat" and "list".
  Fault fault = [](std::string_view, const std::string&) {};
  // Whether the bytes of a "read" or a "commit" get a bit flipped on their way.
  std::function<bool(std::string_view operation, const std::string& key)> flips;
  bool has_checksums = true;

 private:
  class ObjectReader;
  class ObjectWriter;

  struct Object {
    ObjectInfo info;
    std::string bytes;
  };

  std::shared_ptr<const Object> find(const std::string& key) const;
  std::vector<std::shared_ptr<const Object>> below(const std::string& folder) const;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Object>> objects_;
  uint64_t versions_ = 0;
};

}  // namespace headrace
