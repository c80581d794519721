// What running loaders say of themselves as they renew their plans. Nothing acts on it.
#pragma once

#include "node/catalog.h"

namespace headrace::node {

// It does nothing unless the intent is a plan. Throws kUsage.
void record_job(db::Transaction& t, const std::string& intent, const Field& job);

// The tenant's own, oldest first. The limit on plans bounds them.
Json list_jobs(const Catalog& catalog, const Tenant& tenant);

}  // namespace headrace::node
