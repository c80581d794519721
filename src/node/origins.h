// The places that a node was configured for, and its catalog's volumes unless some of those places
// are in one. It opens no other, whatever it is asked.
#pragma once

#include "cache/block.h"
#include "cluster/view.h"
#include "node/options.h"
#include "store/place.h"

namespace headrace::node {

// Thread-safe.
class Origins {
 public:
  // Whether something may be done to a typed place. It throws if not.
  struct Guard {
    std::function<void(const std::string&)> look;
    std::function<void(const std::string&)> read;
    uint64_t most_listed = kNever;  // Entries, in all.
  };

  Origins(const std::vector<OriginOptions>& origins, const Opener& opener);

  std::vector<cluster::OriginInfo> describe() const;
  bool has(std::string_view typed) const;

  // Unguarded, and with no link followed. Throws kUnsupported for a place outside them all.
  Place locate(std::string_view typed) const;
  // The same after following links, which must not lead out of the origins.
  Place resolve(std::string_view typed) const;

  // Whose stores refuse what `guard` does, and every write.
  Opener guarded(const Guard& guard) const;

  // Fills `out` from exactly that version, whatever a caller claims of it, or throws.
  void read(const ObjectVersion& object, uint64_t offset, std::span<char> out) const;

 private:
  struct Origin {
    cluster::OriginInfo info;
    std::shared_ptr<Store> store;  // Null for all volumes.
  };

  const Origin* find(std::string_view typed) const;
  std::shared_ptr<Store> volume_of(std::string_view typed) const;
  std::shared_ptr<Reader> open(const ObjectVersion& object) const;

  std::vector<Origin> origins_;
  Opener opener_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<Store>> volumes_;  // By their roots.
  mutable std::map<ObjectVersion, std::shared_ptr<Reader>> readers_;
};

}  // namespace headrace::node
