// What the commands that talk to the cluster share.
#pragma once

#include "cli/commands.h"
#include "cli/terminal.h"
#include "cluster/waiting.h"

namespace headrace {

// Null if none is named by a flag or the environment.
std::shared_ptr<cluster::Client> named_cluster(const Context& context);

// That, or else the nodes in the catalog, for which whoever can read it needs no key.
std::shared_ptr<cluster::Client> connect(const Context& context);

// For tenants, rules and draining. With no cluster named it changes the catalog itself, so no node
// need be running.
Field administer(const Context& context, std::string_view method, const std::string& target,
                 const Json& body);

// A place as nodes name it.
std::string place_for_nodes(const Context& context, const std::string& typed);

// Flags as the API's JSON: those that are `numbers` as such, and any others as text.
Json as_request(const ClusterArguments& arguments, std::initializer_list<std::string_view> numbers);

cluster::Waiting shown_in(ProgressBar& bar);

}  // namespace headrace
