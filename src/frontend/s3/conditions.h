// Conditions and ranges, as RFC 9110 and S3 have them.
#pragma once

#include "frontend/s3/record.h"

namespace headrace::s3_gateway {

// Whether a list of entity tags, or "*", has this one. Quotes may be left out.
bool matches_etag(std::string_view list, std::string_view etag);

// Throws a Fault if the object must match and does not. False if it has not been modified. The
// headers' names start with `prefix`.
bool meets_read_conditions(const Headers& headers, std::string_view prefix, std::string_view etag,
                           int64_t modified_seconds);

// Throws a Fault. `old` is null if the key is free.
void check_write_conditions(const Headers& headers, const Record* old);

// None for a header that is not one range of bytes, which is then ignored. One that the object has
// none of is empty.
std::optional<Interval> parse_range(std::string_view header, uint64_t size);

}  // namespace headrace::s3_gateway
