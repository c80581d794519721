#include "store/webhdfs/webhdfs_store.h"

#include "base/error.h"

namespace headrace {

std::shared_ptr<Store> make_webhdfs_store(const std::string& root, const std::string& /*user*/) {
  throw Error(Code::kUnsupported, "{}: this build cannot reach HDFS", root);
}

}  // namespace headrace
