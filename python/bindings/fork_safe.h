// A forked child opens a dataset again, and leaks the old: another thread may have held one of its
// locks.
#pragma once

#include "base/process.h"
#include "bindings.h"
#include "cache/cached_store.h"
#include "cluster/cluster_store.h"
#include "open/opener.h"

namespace headrace {

// An `Open` is made from an opener and a typed place, and has a `dataset`. Calls need the GIL.
template <typename Open>
class ForkSafe {
 public:
  ForkSafe(const nb::bytes& place, CacheSettings cache, cluster::ClusterSettings nodes)
      : cache_(std::move(cache)), nodes_(std::move(nodes)) {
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
    return std::make_unique<Open>(with_cache(with_cluster(make_opener(), nodes_), cache_), typed);
  }

  CacheSettings cache_;
  cluster::ClusterSettings nodes_;
  std::unique_ptr<Open> open_;
  uint64_t generation_ = fork_generation();
};

}  // namespace headrace
