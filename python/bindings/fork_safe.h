// A forked child opens a dataset again, and leaks the old: another thread may have held one of its
// locks.
#pragma once

#include "access.h"
#include "base/process.h"
#include "bindings.h"
#include "cache/cached_store.h"

namespace headrace {

// An `Open` is made from an opener and a typed place, and has a `dataset`. Calls need the GIL.
template <typename Open>
class ForkSafe {
 public:
  ForkSafe(const nb::bytes& place, CacheSettings cache, Access access)
      : cache_(std::move(cache)), access_(std::move(access)) {
    const std::string typed = to_string(place);
    const Patiently released;
    open_ = open(typed);
  }

  ~ForkSafe() {
    if (generation_ != fork_generation()) std::ignore = open_.release();
  }
  ForkSafe(const ForkSafe&) = delete;
  ForkSafe& operator=(const ForkSafe&) = delete;

  const auto& dataset() { return *current().dataset; }

  Open& current() {
    if (generation_ != fork_generation()) {
      auto fresh = open(open_->dataset->place().typed());
      if (fresh->dataset->fingerprint() != open_->dataset->fingerprint()) {
        throw Error(Code::kChanged, "{}: changed after it was opened", open_->dataset->place().key);
      }
      std::ignore = open_.release();
      open_ = std::move(fresh);
      generation_ = fork_generation();
    }
    return *open_;
  }

 private:
  std::unique_ptr<Open> open(const std::string& typed) const {
    return std::make_unique<Open>(with_cache(access_.opener(), cache_), typed);
  }

  CacheSettings cache_;
  Access access_;
  std::unique_ptr<Open> open_;
  uint64_t generation_ = fork_generation();
};

}  // namespace headrace
