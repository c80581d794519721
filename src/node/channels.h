// Channels, each with a live release and perhaps a next one: publishing, rolling back and
// describing. Arguments and results are the API's JSON.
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

// The rest is shared with node/switching.h.

inline constexpr int64_t kFollowerLifeMs = 10'000;

bool may_see(const Tenant& tenant, const ChannelRecord& channel);
// Of one of a release's files.
ObjectVersion object_of(const Field& file);
// Its intent ends too.
void close_release(db::Transaction& t, const std::string& channel, int64_t number,
                   std::string_view state, const std::string& problem = "");

}  // namespace headrace::node
