// HDFS, through its REST interface, as a store. Keys are "webhdfs://NAME_NODES/path".
#pragma once

#include <memory>
#include <string>

#include "store/store.h"

namespace headrace {

// `root` is how the keys start: "webhdfs://" or "swebhdfs://", and one or more "host:port" with
// commas between. A `user` that is not empty is the one to act as on a cluster without Kerberos.
std::shared_ptr<Store> make_webhdfs_store(const std::string& root, const std::string& user);

}  // namespace headrace
