// The operations that only a name node takes part in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/store.h"
#include "store/webhdfs/cluster.h"

namespace headrace::webhdfs {

// A path, and the key that messages show for it.
struct Target {
  std::string key;
  std::string path;
};

// A version is "ID-SIZE-TIME". Ids are never used twice, truncating and appending both set the
// time, and renaming changes none of the three. 0 if the server gives no ids.
uint64_t file_id_of(const ObjectInfo& file);

// Nothing after any fault that will not pass, which goes to `fault`.
std::optional<ObjectInfo> try_status(Cluster& cluster, const Target& target, Fault& fault);

std::optional<ObjectInfo> status(Cluster& cluster, const Target& target);

// Temporary files included, in the server's order.
std::vector<ObjectInfo> entries_of(Cluster& cluster, const Target& folder);

void remove(Cluster& cluster, const Target& target);

// As in `Store`.
unsigned replication(Cluster& cluster, const Target& file);
void set_replication(Cluster& cluster, const Target& file, unsigned copies);

}  // namespace headrace::webhdfs
