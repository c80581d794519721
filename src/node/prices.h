// Whether a hint can pay for itself. docs/intents.md has the rule, and `bench break-even` checks it
// against a simulation.
#pragma once

#include "base/json.h"

namespace headrace::node {

// In any one currency. A GB is 10^9 bytes.
struct Prices {
  double gpu_hour = 0;  // With none, no hint is judged.
  double origin_gb = 0;
  double cross_zone_gb = 0;
  double cache_gb_month = 0;
  double core_hour = 0;

  // What a job gets with no hint, in bytes a second.
  uint64_t origin_rate = 1'000'000'000;
  uint64_t cross_zone_rate = 250'000'000;
  uint32_t gpus = 8;  // Behind a hint that does not say.
};

// A table; or as flags give it, a list of "NAME=VALUE". What is absent stays as it is.
void apply_prices(const Field& root, Prices& prices);

struct Wager {
  uint64_t bytes = 0;
  uint64_t copies = 1;     // Over all zones.
  uint64_t crossings = 0;  // Zones but the origin's.
  uint32_t gpus = 1;
  double precision = 1;  // The share of it that is going to be read.
  Duration lead{};
  Duration ttl{};
};

// Beyond what the reads would have cost anyway.
struct Balance {
  double gpu_hours = 0;
  double gain = 0;
  double network = 0;
  double storage = 0;
  double cpu = 0;

  double cost() const { return network + storage + cpu; }
};

struct Spending {
  double gpu_seconds_saved = 0;
  double origin_bytes = 0;
  double cross_zone_bytes = 0;
  double moved_bytes = 0;
  double byte_seconds = 0;
};

Balance at_prices(const Spending& spending, const Prices& prices);

// It errs on the hint's side.
Spending expect_of(const Wager& wager, const Prices& prices);

}  // namespace headrace::node
