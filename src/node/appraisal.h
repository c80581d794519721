// Declines a hint that cannot pay, by the node's prices and the tenant's record.
#pragma once

#include "node/site.h"

namespace headrace::node {

// Of an intent that has been admitted, and has so many `bytes`. Throws kDenied.
void check_worth(const Site& site, const Tenant& tenant, const Intent& intent, uint64_t bytes);

}  // namespace headrace::node
