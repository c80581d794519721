// The tables, as migrations. A change to them is a new step, and old steps stay as they are.
#pragma once

#include "volume/tables.h"

namespace headrace::volume {

// Those that list the volumes.
void migrate_catalog(db::Database& database);

void migrate_ranges(const Tables& tables);
// In PostgreSQL, at the latest version.
void create_range(db::Transaction& transaction, const Range& range);
void drop_range(Scope& scope, const Range& range);

}  // namespace headrace::volume
