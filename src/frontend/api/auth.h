// Who a request comes from.
#pragma once

#include "node/reads.h"

namespace headrace::api {

// From a signature, or from HTTP's Basic scheme with the access key and the secret. A node acts for
// the `tenant` that it names. Throws kDenied.
node::Asker authenticate(const Incoming& request, const std::string& tenant,
                         std::shared_ptr<const node::Snapshot> known, const cluster::Key& node_key,
                         bool is_open);

}  // namespace headrace::api
