// The rule by which trouble in the cluster costs speed and nothing else.
#pragma once

#include "cluster/client.h"

namespace headrace::cluster {

// `ask_nodes` returns why they could not answer. A refusal is thrown; after anything else the
// origin is asked. If this host has no way to the origin, both are tried again for a while.
void nodes_or_origin(Client& client, const std::string& place,
                     const std::function<std::optional<Error>(const Client::Route&)>& ask_nodes,
                     const std::function<void()>& ask_origin);

}  // namespace headrace::cluster
