// The `headrace` command.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/import.h"
#include "frontend/fuse/mount.h"
#include "prepare/plugins.h"

namespace headrace {

// Reads what only PyTorch can. A bare state_dict goes under `key`.
using OpenPickled =
    std::function<checkpoint::Foreign(const checkpoint::Origin& origin, const std::string& key)>;

// Returns the exit status: 0, 1 for a failure, 2 for wrong usage. Throws only kNeedsPython, and
// then before it has done or printed anything. Only the native program passes `serve_mount`, so
// that nothing else needs libfuse.
int run_cli(const std::vector<std::string>& arguments, const Plugins& plugins,
            const OpenPickled& open_pickled = {}, fuse::Serve serve_mount = nullptr);

}  // namespace headrace
