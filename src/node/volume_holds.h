// Holds what live intents name in volumes, so that it is recalled to the first pool and stays
// there. The first node of the cluster does so for all.
#pragma once

#include "node/site.h"
#include "volume/catalog.h"

namespace headrace::node {

class VolumeHolds {
 public:
  explicit VolumeHolds(const Site& site);

 private:
  struct Held {
    uint64_t revision = 0;
    int64_t until_ms = 0;
    int64_t pools = 0;  // Which volumes had several.
  };

  void follow(const Snapshot& known);
  void write(const Snapshot& known, std::map<std::string, Held>& wanted) const;

  const Site& site_;
  std::map<std::string, Held> held_;  // By intent.
  Clock::time_point followed_at_;
  Ticker ticker_;
};

}  // namespace headrace::node
