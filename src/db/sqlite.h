// A file that the processes of one machine share. Its log needs shared memory, so it must not be on
// a network file system.
#pragma once

#include "db/connection.h"

namespace headrace::db {

// Makes the file if it is absent.
Backend sqlite_backend(const std::string& path);

}  // namespace headrace::db
