// How a release goes from loading to announced, when its zones have it whole, and to live, when its
// followers do.
#pragma once

#include "node/site.h"

namespace headrace::node {

// The live release and the announced one, or 0. It needs no catalog.
Json heading_of(const Snapshot& known, const Tenant& tenant, const std::string& channel);
// A follower says what it has, and is told the heading. With no `body` it leaves.
Json hear_follower(Site& site, const Tenant& tenant, const std::string& channel,
                   const std::string& id, const std::optional<Field>& body);

// Takes the next release a step further, if it can go. Returns whether it did.
bool advance_channel(const Site& site, const std::string& channel);

}  // namespace headrace::node
