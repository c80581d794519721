// One node's share of copying a checkpoint's files to a durable destination. The nodes of the
// destination's zone divide the files, and read them through their zone's cache.
#pragma once

#include "base/workers.h"
#include "node/site.h"

namespace headrace::node {

// Belongs to the scheduler's thread. Dropping it stops its copies.
class Copier {
 public:
  Copier(Site& site, Workers& workers, std::shared_ptr<Account> account,
         std::function<void()> wake);
  ~Copier();
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;

  // Whenever the catalog has been read.
  void follow(const std::shared_ptr<const IntentRecord>& record,
              const std::shared_ptr<const cluster::View>& view, bool is_paused);

  // Or has failed for good.
  bool is_done() const;
  uint64_t done_bytes() const;
  std::string problem() const;

 private:
  struct Shared;

  Workers& workers_;
  std::shared_ptr<Shared> shared_;
};

// The zone whose nodes write to a destination. Empty if no node can.
std::string writing_zone(const cluster::View& view, const Intent& intent);

// Where a checkpoint's folder goes.
Place copy_of(const Site& site, const Intent& intent);

}  // namespace headrace::node
