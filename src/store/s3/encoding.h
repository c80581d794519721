// The hashes, encodings and dates of AWS's protocols. Hashes are raw bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace headrace::s3 {

std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
std::string md5(std::string_view bytes);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);

// As in x-amz-checksum-crc32c. A checksum of the parts' checksums, "...-3", does not parse.
std::string format_crc32c(uint32_t crc);
std::optional<uint32_t> parse_crc32c(std::string_view text);
std::optional<uint64_t> parse_crc64(std::string_view text);

// Times are milliseconds since 1970.
// "20130524T000000Z"
std::string format_amz_date(int64_t time_ms);
// "Fri, 24 May 2013 00:00:00 GMT"
std::optional<int64_t> parse_http_date(std::string_view text);
// "2013-05-24T00:00:00Z", with any fraction and offset.
std::optional<int64_t> parse_iso_date(std::string_view text);

// None unless all of it is a decimal number.
std::optional<uint64_t> parse_number(std::string_view text);

std::string_view trimmed(std::string_view text);

}  // namespace headrace::s3
