// For a build without libfabric's headers.
#include "base/error.h"
#include "net/rdma/endpoint.h"

namespace headrace::rdma {

std::unique_ptr<Endpoint> Endpoint::open(const std::string& /*setting*/) {
  throw Error(Code::kUnsupported, "this build has no RDMA: install libfabric-dev, and build again");
}

}  // namespace headrace::rdma
