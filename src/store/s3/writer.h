// Cuts a stream of bytes into parts, and sends them while the next is filled.
#pragma once

#include "store/s3/bucket.h"
#include "store/store.h"

namespace headrace::s3 {

inline constexpr size_t kMostParts = 10'000;

// The size of the part that has `sent` before it. `expected_bytes` is 0 if nothing is known.
uint64_t part_bytes(size_t sent, uint64_t expected_bytes);

// A writer holds the part that it is filling. Parts on their way share one budget in the process.
std::unique_ptr<Writer> make_writer(std::shared_ptr<Bucket> bucket, std::string key,
                                    IfExists if_exists, std::string storage_class = "");

// Whether these are the parts of a multipart upload, by S3's limits.
bool can_send(Parts parts);

// Sends such parts as they are, with no copy.
std::unique_ptr<PartWriter> make_part_writer(std::shared_ptr<Bucket> bucket, std::string key,
                                             Parts parts);

}  // namespace headrace::s3
