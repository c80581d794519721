// What a simulated job reads, and what it would tell the nodes.
#pragma once

#include "simulation/client.h"

namespace headrace::simulation {

struct Workload {
  std::deque<Stage> stages;
  std::vector<std::vector<const Stage*>> readers;
  size_t readers_of_host = 1;
  uint64_t processes_of_reader = 1;
  std::vector<const File*> files;    // For a hint of files.
  std::vector<node::Order> planned;  // For one of a plan.

  uint64_t bytes() const;
};

// bench/simulation/scenarios.py describes the kinds.
Workload make_workload(World& world, const Field& job);

// The first batch of a real plan, over generated datasets.
Workload first_batch(World& world, const Field& job);

}  // namespace headrace::simulation
