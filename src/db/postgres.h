// A server that the hosts of a cluster share. Only in a build with HEADRACE_POSTGRES.
#pragma once

#include "db/connection.h"

namespace headrace::db {

// libpq reads the URL, and also its own variables and files, such as PGPASSWORD and ~/.pgpass.
// Throws kUsage, without showing the URL.
Backend postgres_backend(const std::string& url);

}  // namespace headrace::db
