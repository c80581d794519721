// The volume behind a store. It is opened at the first use, since a client of nodes may have no
// catalog, and a reader whose bytes are cached needs none.
#pragma once

#include "base/process.h"
#include "volume/claims.h"

namespace headrace::volume {

// A forked child leaks it: its threads are gone, and its connections are the parent's.
template <typename T>
std::shared_ptr<T> kept_from_forks(std::unique_ptr<T> owned) {
  return {owned.release(), [generation = fork_generation()](const T* object) {
            if (generation == fork_generation()) delete object;
          }};
}

// The catalog that the volumes of one opener share. Thread-safe.
class LazyCatalog {
 public:
  // Empty for the default one.
  explicit LazyCatalog(std::string typed);

  // Throws kNotFound for a SQLite file that is absent, and does not make it.
  Catalog get(const std::string& volume);

 private:
  std::string typed_;
  std::mutex mutex_;
  std::shared_ptr<Catalog> catalog_;
};

// Thread-safe. Only its callers' threads ever hold the volume, so none of the volume's own can be
// the one to drop it.
class LazyVolume {
 public:
  using Work = std::function<void(const std::shared_ptr<Volume>&)>;

  LazyVolume(std::shared_ptr<LazyCatalog> catalog, std::string name, Opener pools)
      : catalog_(std::move(catalog)), name_(std::move(name)), pools_(std::move(pools)) {}

  const std::string& name() const { return name_; }
  Claims& claims() { return claims_; }

  // A Refusal leaves it as "KEY: cannot ACTION: REASON". If the volume has been removed, the next
  // call looks for another of its name.
  void use(std::string_view action, const std::string& key, const Work& work);

 private:
  std::shared_ptr<Volume> get();
  void forget_if_removed(const std::shared_ptr<Volume>& volume);

  std::shared_ptr<LazyCatalog> catalog_;
  std::string name_;
  Opener pools_;
  uint64_t generation_ = fork_generation();
  Claims claims_;
  std::mutex mutex_;
  std::shared_ptr<Volume> volume_;
};

}  // namespace headrace::volume
