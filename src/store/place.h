// A place is what users type for a location. Opened, it is a key in a store.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "store/store.h"

namespace headrace {

struct Place {
  std::shared_ptr<Store> store;
  std::string key;  // Absolute, so it means the same from any working directory.

  // A place below this one. An absolute `name` stands for itself.
  Place operator/(std::string_view name) const;
  Place with_suffix(std::string_view suffix) const { return {store, key + std::string(suffix)}; }
  // The root is its own parent.
  Place parent() const;
  std::string_view name() const;
  // The text that an opener turns into this place.
  std::string typed() const { return key + store->query(); }
  bool is_remote() const { return !key.starts_with('/'); }
  // Whether reads cost a round trip: it is remote, or a path that nodes serve.
  bool is_far() const { return is_remote() || store->intents(key) != nullptr; }
  // The same place, with no node in between.
  Place direct() const;

  std::optional<ObjectInfo> stat() const { return store->stat(key); }
  std::shared_ptr<Reader> open() const { return store->open(key); }
  std::unique_ptr<Writer> create(IfExists if_exists = IfExists::kReplace) const {
    return store->create(key, if_exists);
  }
  void remove() const { store->remove(key); }

  // The whole object. Refuses one larger than `most_bytes`.
  std::string read(uint64_t most_bytes) const;
  void write(std::string_view bytes, IfExists if_exists = IfExists::kReplace) const;
};

// Turns what a user typed into a place. Thread-safe. `open/opener.h` has the real one.
using Opener = std::function<Place(const std::string& typed)>;

// Whether `typed` starts like "s3://".
bool has_scheme(std::string_view typed);

std::string read_whole(const Reader& reader, uint64_t most_bytes);
std::string read_range(const Reader& reader, Interval range);

}  // namespace headrace
