#include "store/s3/s3_store.h"

#include "base/error.h"

namespace headrace {

std::shared_ptr<Store> make_s3_store(const std::string& bucket, const std::string& /*profile*/) {
  throw Error(Code::kUnsupported, "s3://{}: this build cannot reach S3", bucket);
}

}  // namespace headrace
