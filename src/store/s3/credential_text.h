// Credentials as files, programs and services give them. No complaint quotes them.
#pragma once

#include "store/s3/credentials.h"

namespace headrace::s3 {

// Refuses keys that lack a part, or that no header could hold.
Credentials checked(Credentials keys);

// Empty text is no expiry.
int64_t expiry_of(std::string_view text, std::string_view origin);

// An object with AccessKeyId, SecretAccessKey, Token or SessionToken, and Expiration.
Credentials credentials_from_json(std::string_view text, const std::string& origin);

// A token that something else keeps fresh, so it is read for each use.
std::string read_token_file(const std::string& path);

}  // namespace headrace::s3
