// Calls to the routes of one node's disks. Each is safe to send twice.
#pragma once

#include <atomic>

#include "cluster/caller.h"
#include "cluster/disk/disk_wire.h"

namespace headrace::cluster {

struct DiskCall {
  std::string method = "GET";
  std::string_view route;   // After /v1/disks/NAME/.
  std::string_view key;     // The whole URL. With the root's, the call is to /v1/disks.
  std::string_view action;  // For messages: "read".
  std::string parameters;   // Each after a '&'.
  std::string_view body;
  std::span<char> into;  // It is filled, and checked against the node's CRC.
};

// Thread-safe.
class DiskLink {
 public:
  struct Parts {
    std::string_view disk;  // Empty for the root.
    std::string_view path;  // On the disk. Empty for its top folder.
  };

  explicit DiskLink(std::string root);

  // Throws "KEY: cannot ACTION: CAUSE" unless it succeeds.
  Response send(const DiskCall& call);
  Field ask(const DiskCall& call);

  Parts split(std::string_view key) const;
  const Url& node() const { return node_; }

 private:
  Response send_signed(const Request& request);

  std::string root_;
  Url node_;
  Caller by_environment_;
  std::atomic<bool> is_known_as_node_{false};
};

// A node may have been started with no key in its environment, or with one that has been replaced
// since. So its process also calls disks as a node of its cluster, when the other way is refused.
// A process is one node, so only the first call counts.
void call_disks_as_node(const Key& key, const std::string& ca_file);

}  // namespace headrace::cluster
