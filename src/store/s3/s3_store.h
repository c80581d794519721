// S3, and the services that speak its protocol, as a store. Keys are "s3://bucket/key".
#pragma once

#include <memory>
#include <string>

#include "store/store.h"

namespace headrace {

// The endpoint, region and credentials come from AWS's usual variables and files. A `profile` that
// is not empty takes them from that profile, whatever the variables say.
std::shared_ptr<Store> make_s3_store(const std::string& bucket, const std::string& profile);

}  // namespace headrace
