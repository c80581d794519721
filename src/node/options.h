// The settings of a node. docs/cluster.md is the manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/process.h"
#include "net/http_server.h"
#include "node/gateway_options.h"
#include "node/prices.h"

namespace headrace::node {

struct OriginOptions {
  std::string place;
  std::string zone;
};

struct DiskOptions {
  std::string name;
  std::string folder;
};

struct DecodeOptions {
  unsigned workers = available_cores();
  uint64_t memory_bytes = 256 * kMiB;  // For items and results, in the node itself.
  uint64_t worker_memory_bytes = 2 * kGiB;
  Duration timeout = std::chrono::seconds(30);
};

struct Options {
  ServerOptions server{.listen = "127.0.0.1:7400"};
  std::string advertise;  // The URL that others use. By default from the address it listens on.
  std::string ca_file;    // For other nodes' certificates.
  std::string zone = "default";
  std::string catalog;
  std::vector<OriginOptions> origins;
  std::vector<DiskOptions> disks;

  std::string cache_dir;
  std::optional<uint64_t> disk_bytes;
  uint64_t memory_bytes = kGiB;
  double weight = 1;
  uint32_t copies = 1;
  // A block gains a copy for each so many reads in the last seconds. 0: never.
  uint32_t reads_per_copy = 8;
  Duration dead_after = std::chrono::seconds(10);
  Prices prices;
  DecodeOptions decode;
  GatewayOptions gateways;
};

// Applies the keys of a configuration file, or flags spelled the same. Relative paths start at
// `folder`.
void apply_settings(const Field& root, const std::string& folder, Options& options);

}  // namespace headrace::node
