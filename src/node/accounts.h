// Intents as the API describes them, with the nodes' progress and accounts added up. A tenant sees
// only its own, and each list is in the order of their making.
#pragma once

#include <limits>

#include "node/site.h"

namespace headrace::node {

// The end of a lease that has none.
inline constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

// Those that meet `condition`, in which $1 is the tenant's name or '' for all, and $2 is `value`.
Json describe_where(const Site& site, const Tenant& tenant, std::string_view condition,
                    const db::Value& value);

// Of the live ones, those in trouble are taken first, then those under way, and the newest of each.
Json list_foremost(const Site& site, const Tenant& tenant, size_t most);
Json list_last_ended(const Site& site, const Tenant& tenant, size_t most);

}  // namespace headrace::node
