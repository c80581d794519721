// A profile's credential_process.
#pragma once

#include "store/s3/credentials.h"

namespace headrace::s3 {

// Runs `command` in a shell. It keeps this process's stderr, on which it may ask for a login.
Credentials credentials_from_process(const std::string& command, const std::string& origin);

}  // namespace headrace::s3
