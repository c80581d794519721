// Runs the jobs on volumes' pools in the background, whenever one is due and no other process has
// it.
#pragma once

#include "volume/pools/layout.h"
#include "volume/volume.h"

namespace headrace::volume {

// Dropping it interrupts them. One that fails gives a warning.
class Tending {
 public:
  // For the volume with that name, or all if it is empty. While all have one member it keeps no
  // catalog open.
  Tending(std::function<Catalog()> open_catalog, std::string name, Opener opener);

 private:
  Duration look();
  void post_jobs(const Catalog& catalog, const std::shared_ptr<const Tables>& tables,
                 const Layout& layout);
  void take_turn(const Catalog& catalog, const Tables& tables, std::string_view job,
                 const Pace& pace);

  std::function<Catalog()> open_catalog_;
  std::string name_;
  Opener opener_;
  std::optional<Catalog> catalog_;
  std::map<int64_t, std::shared_ptr<const Tables>> tables_;
  bool has_started_ = false;

  std::mutex mutex_;
  std::set<std::pair<int64_t, std::string_view>> busy_;
  std::map<std::pair<int64_t, std::string_view>, std::string> warnings_;  // The last of each.
  // Repairs never wait for the others.
  Workers repairers_{2};
  Workers others_{2};
  Ticker ticker_;
};

}  // namespace headrace::volume
