// Reads of one version of a file. WebHDFS has no conditional read, so a read names the file by its
// id, which no replacement shares, and afterwards asks whether the file was changed in place.
#pragma once

#include <memory>
#include <string>

#include "store/store.h"
#include "store/webhdfs/cluster.h"

namespace headrace::webhdfs {

// Makes no request.
std::shared_ptr<Reader> make_reader(std::shared_ptr<Cluster> cluster, const std::string& path,
                                    ObjectInfo file);

}  // namespace headrace::webhdfs
