// The `headrace` command.
#pragma once

#include <string>
#include <vector>

#include "prepare/plugins.h"

namespace headrace {

// Returns the exit status: 0, 1 for a failure, 2 for wrong usage. Throws only kNeedsPython, and
// then before it has done or printed anything.
int run_cli(const std::vector<std::string>& arguments, const Plugins& plugins);

}  // namespace headrace
