// Roll-out. A channel has a live release and perhaps a next one, which goes from loading to
// announced when its zones have it whole, and to live when its followers do. Arguments and results
// are the API's JSON.
#pragma once

#include "node/site.h"

namespace headrace::node {

Json publish(Site& site, const Tenant& tenant, const std::string& channel, const Field& body);
// Makes an earlier release the next one.
Json roll_back(Site& site, const Tenant& tenant, const std::string& channel, const Field& body);
void remove_channel(Site& site, const Tenant& tenant, const std::string& channel);

Json describe_channel(const Site& site, const Tenant& tenant, const std::string& channel);
Json list_channels(const Site& site, const Tenant& tenant);
// With its files, once it is announced.
Json describe_release(const Site& site, const Tenant& tenant, const std::string& channel,
                      uint64_t number);

// The live release and the announced one, or 0. It needs no catalog.
Json heading_of(const Snapshot& known, const Tenant& tenant, const std::string& channel);
// A follower says what it has, and is told the heading. With no `body` it leaves.
Json hear_follower(Site& site, const Tenant& tenant, const std::string& channel,
                   const std::string& id, const std::optional<Field>& body);

// Takes the next release a step further, if it can go. Returns whether it did.
bool advance_channel(const Site& site, const std::string& channel);

}  // namespace headrace::node
