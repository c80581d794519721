// HeadObject's account of an archived object, and RestoreObject. See store/archive.h.
#pragma once

#include "store/archive.h"
#include "store/s3/bucket.h"

namespace headrace::s3 {

Thaw restore_state(Bucket& bucket, const std::string& key);

void restore(Bucket& bucket, const std::string& key, unsigned days, const std::string& tier);

}  // namespace headrace::s3
