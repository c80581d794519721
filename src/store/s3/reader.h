// Ranged reads of one version of an object.
#pragma once

#include "store/s3/bucket.h"
#include "store/store.h"

namespace headrace::s3 {

// `info.version` is the ETag. On a bucket that keeps versions the reader outlives an overwrite, if
// it knows the `version_id`: from the caller, or from any read before.
std::shared_ptr<Reader> make_reader(std::shared_ptr<Bucket> bucket, ObjectInfo info,
                                    std::string_view version_id);

}  // namespace headrace::s3
