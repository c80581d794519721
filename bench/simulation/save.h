// Every rank writes its part of a checkpoint to the origin, and learns of the commit.
#pragma once

#include "simulation/workload.h"

namespace headrace::simulation {

class Save {
 public:
  // `weights` has a shard and its checksums for each rank, and then the manifest.
  Save(World& world, const Field& settings, std::vector<const File*> weights);

  void start(Action committed);
  // A node lists the folder as the coordinator does, and adds what it finds to an intent.
  void watch(const std::string& id);

  // Seconds, or 0 until then.
  double written_at = 0;
  double committed_at = 0;
  double told_at = 0;

 private:
  void write_file(Host& host, uint64_t bytes, const Action& whole);
  void write_rank(size_t rank, const Action& done);

  World& world_;
  std::vector<const File*> weights_;
  uint64_t other_bytes_;
  double commit_seconds_;
  std::deque<Host> hosts_;
  std::vector<const File*> whole_;
  uint64_t all_files_ = 0;
  size_t listed_ = 0;
  std::vector<double> receipts_;
};

}  // namespace headrace::simulation
