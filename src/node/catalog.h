// The cluster's hard state: its schema, and the reading of it. Whoever can open it is trusted.
#pragma once

#include "db/database.h"
#include "node/snapshot.h"

namespace headrace::node {

// Thread-safe.
class Catalog {
 public:
  // Makes or migrates the schema.
  explicit Catalog(const std::string& typed);

  const std::string& name() const { return database_->name(); }
  // That which nodes call each other with.
  const cluster::Key& key() const { return key_; }

  void read(const db::Database::Work& work) const { database_->read(work); }
  // For rows that have one writer.
  void write(const db::Database::Work& work) const { database_->transact(work); }
  // The same, on connections that only it and `load` use, so that no other work holds it up.
  void beat(const db::Database::Work& work) const { pulse_->transact(work); }
  // For decisions: one such transaction runs at a time in the whole cluster.
  void decide(const db::Database::Work& work) const;

  // What has not changed is shared with `old`. Unless it `is_steady`, silent nodes stay. The
  // traffic is that of the zone of `self`.
  Snapshot load(const Snapshot& old, Duration dead_after, bool is_steady,
                const cluster::Member& self = {}) const;

 private:
  std::shared_ptr<db::Database> database_;
  std::shared_ptr<db::Database> pulse_;
  cluster::Key key_;
};

// Of JSON that the catalog holds.
Field parse_stored(const std::string& text);

// A message as the catalog can hold it: it may quote a name that is not UTF-8.
std::string storable(const std::string& text);

std::string encode_files(const Files& files);
Files decode_files(std::string_view text);

}  // namespace headrace::node
