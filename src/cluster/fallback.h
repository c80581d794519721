// The rule by which trouble in the cluster costs speed and nothing else.
#pragma once

#include "cluster/client.h"

namespace headrace::cluster {

// `ask_nodes` returns why they could not answer. A refusal is thrown; after anything else the
// origin is asked. If this host has no way to the origin, both are tried again for a while; from
// then on `insists` is set, and a node that has lately failed is worth the wait.
using AskNodes = std::function<std::optional<Error>(const Client::Route&, bool insists)>;
void nodes_or_origin(Client& client, const std::string& place, const AskNodes& ask_nodes,
                     const std::function<void()>& ask_origin);

// The same for a place of which it is not known whether nodes read it, since none has answered.
// Returns false, in place of a failure of the origin, once one does.
bool origin_until_nodes(Client& client, const std::function<void()>& ask_origin);

// For a host that has no view and no other way. Nodes that were silent are otherwise left alone for
// most of its patience.
void try_resting_nodes(Client& client);

// Whether this host has an origin that is a folder. An empty one may be a bare mount point.
enum class Mount : std::uint8_t { kAbsent, kEmpty, kThere };
Mount mount_of(const std::string& folder);

}  // namespace headrace::cluster
