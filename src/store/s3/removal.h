// Removing objects, folder markers and abandoned uploads.
#pragma once

#include "store/s3/bucket.h"

namespace headrace::s3 {

void remove_object_or_marker(Bucket& bucket, const std::string& key);

void remove_objects(Bucket& bucket, std::span<const std::string> keys);

// Aborts the multipart uploads at or below `key` that have had no part for `idle`.
void abort_idle_uploads(Bucket& bucket, const std::string& key, Duration idle);
// The same, for those to `key` itself.
void abort_idle_uploads_to(Bucket& bucket, const std::string& key, Duration idle);

// Those at or below `key`, once for each upload.
std::vector<std::string> keys_with_uploads(Bucket& bucket, const std::string& key);

}  // namespace headrace::s3
