// A file is written in parts under a hidden name beside its own, and renamed at `commit`.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "store/store.h"
#include "store/webhdfs/metadata.h"

namespace headrace::webhdfs {

// Makes no request until a part is full.
std::unique_ptr<Writer> make_writer(std::shared_ptr<Cluster> cluster, Target target,
                                    IfExists if_exists);

// How the temporary paths for `path` start. They end in kTemporarySuffix.
std::string temporary_prefix(std::string_view path);

}  // namespace headrace::webhdfs
