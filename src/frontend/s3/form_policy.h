// The signed policy of a form, which says what its fields may be.
#pragma once

#include "net/http.h"

namespace headrace::s3_gateway {

// `fields` has the bucket too. Returns the sizes that the file may have. Throws a Fault.
Interval check_policy(const Headers& fields, int64_t now_ms);

}  // namespace headrace::s3_gateway
