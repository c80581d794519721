// From the text of a place to URLs and paths.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "net/http.h"

namespace headrace::webhdfs {

// Those of "webhdfs://a,b:50070", in order. Throws kUsage.
std::vector<Url> name_nodes_of(const std::string& root);

// "/a/b" for "ROOT/a/b". Throws kInvalid for what HDFS cannot hold.
std::string path_of(const std::string& root, const std::string& key);

}  // namespace headrace::webhdfs
