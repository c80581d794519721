// Who may read and write what, and how much of the cluster they may take.
#pragma once

#include "cluster/wire.h"
#include "intent/intent.h"
#include "volume/access.h"

namespace headrace::node {

struct Tenant {
  std::string name;
  cluster::Key key;
  bool is_admin = false;  // It has every grant, and may see and change all.
  std::vector<std::string> read;
  std::vector<std::string> write;
  // One that has a user is held to the permissions of files too. Only gateways check those, so the
  // functions below deny it all volumes.
  std::optional<volume::User> user;

  double share = 1;  // Of cache space and of fetching, when there is not enough for all.
  uint64_t cache_bytes = kNever;  // In each zone.
  uint32_t copies = 64;
  Priority priority = Priority::kNormal;
  uint64_t bandwidth = kNever;  // Bytes a second into each zone, from others.
  uint64_t intents = 256;       // Live at once.
  std::optional<double> cpu;    // Cores that decode for it, on each node.

  bool may_read(std::string_view place) const;
  // These throw kDenied.
  void check_read(std::string_view place) const;
  void check_write(std::string_view place) const;
  void check_admin(std::string_view action) const;
};

// One with no limits.
Tenant administrator(std::string name);

// Neither has the name or the key. Members that are absent stay as they are.
Json as_json(const Tenant& tenant);
void apply_settings(const Field& root, Tenant& tenant);

// A prefix of places, in the one spelling that grants and rules are kept in.
std::string read_prefix(const Field& field);

// Data under the prefix may be cached, read and copied only in the zone.
struct Rule {
  std::string prefix;
  std::string zone;
};

}  // namespace headrace::node
