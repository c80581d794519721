// The volumes of one database.
#pragma once

#include <optional>

#include "store/place.h"
#include "volume/tables.h"

namespace headrace::volume {

struct Description {
  int64_t id = 0;
  std::string name;
  // Random, and kept by `dump` and `load`. Objects lie in a folder of this name in the pool.
  std::string identity;
  std::string pool;  // One place, as users type it, or what `Layout` encodes.
  // Random. Only the catalog whose tenure is written in the pool may change it, since a copy of
  // a catalog does not know the original's later objects.
  std::string tenure;
  int64_t created_ms = 0;
  Duration trash = std::chrono::hours(24);
  std::vector<Id> firsts = {0};  // Of the ranges.
  bool is_ready = false;
};

// The first ids of `count` ranges, for a new volume.
std::vector<Id> even_ranges(size_t count);

// Thread-safe.
class Catalog {
 public:
  // Makes the database if it is a SQLite file that is absent.
  explicit Catalog(const std::string& typed);
  explicit Catalog(std::shared_ptr<db::Database> database);

  const std::string& name() const { return database_->name(); }

  // An empty volume, from the name, pool, trash and ranges. With no pool, a SQLite catalog has one
  // beside it. The root belongs to the caller. Throws kExists or kUsage.
  Description create(Description wanted, const Opener& opener) const;

  // The two halves of making one whose rows come from elsewhere. Between them it has empty tables
  // and cannot be opened. `publish` takes the pool's tenure.
  Description reserve(Description wanted) const;
  void publish(const Description& volume, const Opener& opener) const;

  // From now on it is not ready.
  void withdraw(const Description& volume) const;

  // With those that are not ready.
  std::vector<Description> list() const;
  std::optional<Description> find(const std::string& name) const;
  // Throws kNotFound, also if it is not ready.
  Description get(const std::string& name) const;

  // Migrates them.
  Tables tables_of(const Description& volume) const;

  void set_trash(const Description& volume, Duration trash) const;

  // True for one caller in each `interval`.
  bool claim_collection(const Description& volume, Duration interval) const;

  // Removes its rows, and nothing in the pool.
  void drop(const Description& volume) const;

 private:
  std::vector<Description> select(const std::string& name) const;

  std::shared_ptr<db::Database> database_;
};

}  // namespace headrace::volume
