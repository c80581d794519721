// An open volume: the parts that its operations use. The operations are functions of their own, in
// names.h, attributes.h, file.h and beside them.
#pragma once

#include "volume/locks.h"
#include "volume/open_files.h"
#include "volume/pool.h"
#include "volume/session.h"

namespace headrace::volume {

struct Options {
  SessionOptions session;
  // Puts caches and read-ahead before a version of an open file. It may return `direct`.
  std::function<std::shared_ptr<Reader>(const Inode& file, std::shared_ptr<Reader> direct)> front;
  std::shared_ptr<Room> room;  // By default one of its own.
};

// Thread-safe. It must outlive its handles, and the child of a fork must not use or drop it.
class Volume {
 public:
  // `opener` is for the pool and for attached files. Throws kNotFound.
  Volume(Catalog catalog, const std::string& name, Opener opener, Options options = {});

  const Catalog& catalog() const { return catalog_; }
  // As it was at the opening.
  const Description& description() const { return description_; }
  const std::string& name() const { return description_.name; }
  const Opener& opener() const { return opener_; }
  const Options& options() const { return options_; }

  const Tables& tables() const { return tables_; }
  const std::shared_ptr<Pool>& pool() const { return pool_; }
  Session& session() { return session_; }
  Enrolment& enrolment() { return session_.enrolment(); }
  Locks& locks() { return locks_; }
  OpenFiles& files() { return files_; }

 private:
  Catalog catalog_;
  Description description_;
  Opener opener_;
  Options options_;
  Tables tables_;
  Session session_;
  std::shared_ptr<Pool> pool_;
  Locks locks_;
  OpenFiles files_;
};

}  // namespace headrace::volume
