// Divides a path that a zone's nodes have in common, such as the link from another zone.
//
// Taking turns at each node is not enough: TCP favours some nodes, and a tenant may have work at
// only a few. So the nodes tell each other what every tenant gets, and while the path has a queue
// one that fetches ahead is paced to its share of what the path carries, plus what the others are
// far from using. In a zone of over 256 each node goes by a sample of the others, which may miss
// a tenant that has work at only a few.
#pragma once

#include <mutex>

#include "node/snapshot.h"

namespace headrace::node {

// Thread-safe.
class Shares {
 public:
  // Of any fetch from an origin or another zone.
  void note(const std::string& path, const std::string& tenant, uint64_t bytes);
  // For the heartbeat.
  Traffic report(bool has_queue);

  // Whenever the catalog has been read.
  void follow(const Snapshot& known);

  // When the tenant may next fetch ahead, and the noting that it does.
  Clock::time_point turn_of(const std::string& path, const std::string& tenant);
  void take_turn(const std::string& path, const std::string& tenant, uint64_t bytes);

 private:
  using Key = std::pair<std::string, std::string>;  // A path and a tenant.
  struct Pace {
    double bytes_per_second = 0;
    Clock::time_point next;
  };
  struct Estimate {
    double bytes_per_second = 0;
    Clock::time_point contended_until;
  };

  void decay();

  std::mutex mutex_;
  std::map<Key, double> rates_;
  Clock::time_point decayed_at_ = Clock::now();
  std::map<std::string, Estimate> estimates_;  // By path.
  Clock::time_point followed_at_ = Clock::now();
  std::map<Key, Pace> paces_;  // Only where another tenant is at work.
};

// That which an origin's bytes come by.
std::string path_to(const cluster::View& view, std::string_view place);

}  // namespace headrace::node
