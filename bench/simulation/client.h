// A simulated process that reads through the nodes, as ClusterReader does, with the real choice of
// a copy.
#pragma once

#include <set>

#include "cluster/node_load.h"
#include "simulation/caller.h"

namespace headrace::simulation {

struct Read {
  const File* file = nullptr;
  Interval range;
};

// What a process reads before it goes on.
struct Stage {
  std::vector<Read> reads;
  size_t blocks_at_once = 1;
  size_t files_at_once = 1;  // Their blocks are taken in turn.
};

// Blocks' nodes in rank, kept for files that all read, since the hashing would take most of a run.
class Rankings {
 public:
  cluster::Members of(const std::shared_ptr<const cluster::View>& view, size_t zone,
                      const File& file, uint64_t index, size_t count);

 private:
  std::map<std::pair<std::shared_ptr<const cluster::View>, size_t>,
           std::unordered_map<uint64_t, cluster::Members>>
      kept_;
};

class Client {
 public:
  // It stands for so many `processes`, which share a host's cache.
  Client(World& world, Rankings& rankings, Host& host, uint64_t turn, uint64_t processes);

  Host& host() { return host_; }
  // The stages must outlast it.
  void run(std::span<const Stage* const> stages, Action done);

 private:
  struct Asking;
  struct Cursor {
    const File* file = nullptr;
    Interval left;
  };

  void next_stage();
  void open(const File& file, const Action& done);
  void refresh();
  void fetch_view(Node& from, Action done);
  void read_more();
  void choose(Asking& asking, size_t copies, bool has_turned_hot);
  void ask(const std::shared_ptr<Asking>& asking);
  void hear(const std::shared_ptr<Asking>& asking, const Answer& answer);
  void take(const Request& request);

  World& world_;
  Rankings& rankings_;
  Host& host_;
  uint64_t turn_;
  uint64_t processes_;
  Caller caller_;
  cluster::NodeLoad load_;
  std::shared_ptr<const cluster::View> view_;
  double refresh_after_ = 0;
  std::set<const File*> opened_;
  std::unordered_map<const File*, uint32_t> copies_;

  std::deque<const Stage*> stages_;
  size_t next_read_ = 0;
  std::deque<Cursor> open_;
  size_t running_ = 0;
  Action done_;
};

}  // namespace headrace::simulation
