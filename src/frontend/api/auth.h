// Who a request comes from.
#pragma once

#include "node/reads.h"

namespace headrace::api {

// The status page's. A GET of it may also be signed with a key that is derived from the secret and
// is good for nothing else, so that a browser need not keep the secret.
inline constexpr std::string_view kOverviewRoute = "/v1/overview";

// From a signature, or from HTTP's Basic scheme with the access key and the secret. A node acts for
// the `tenant` that it names. Throws kDenied.
node::Asker authenticate(const Incoming& request, const std::string& tenant,
                         std::shared_ptr<const node::Snapshot> known, const cluster::Key& node_key,
                         bool is_open);

}  // namespace headrace::api
