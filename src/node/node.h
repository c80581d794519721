// One node: its parts, and its heartbeat in the catalog.
#pragma once

#include "node/coordinator.h"
#include "node/decode/decodes.h"
#include "node/disk/disks.h"
#include "node/dispatcher.h"
#include "node/lookups.h"
#include "node/upkeep.h"

namespace headrace::node {

class Node {
 public:
  // Joins the cluster as the node that `server` serves. `first_key`, if there is one, becomes the
  // administrator's of a cluster that has none.
  Node(const Options& options, const HttpServer& server, const cluster::Key& first_key,
       const Opener& opener);
  // Leaves it. The server must have been stopped.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Site& site() { return site_; }
  Disks& disks() { return disks_; }
  Reads& reads() { return reads_; }
  Decodes& decodes() { return decodes_; }
  Lookups& lookups() { return lookups_; }
  HttpServer::Counters http_counters() const { return server_.counters(); }
  // Whether callers need no key: it listens on loopback, and there is no administrator.
  bool is_open(const Snapshot& known) const;
  bool has_drained() const { return upkeep_.has_drained(); }

  // Others stop sending to it.
  void leave();
  // Waits a moment for every other node to read the catalog.
  void sync_others();

 private:
  void beat(bool is_first);

  const HttpServer& server_;
  Site site_;
  Disks disks_;
  // The parts wake each other, and none may be woken once the first has gone.
  std::mutex waking_;
  bool is_running_ = false;
  Fills fills_;
  Reads reads_;
  Lookups lookups_;
  Decodes decodes_;
  Dispatcher dispatcher_;
  Coordinator coordinator_;
  Upkeep upkeep_;
  std::atomic<bool> must_tell_{false};
  std::optional<Ticker> teller_;
  std::optional<Ticker> heart_;
  std::optional<Ticker> reader_;
};

}  // namespace headrace::node
