// Lets a command clean up after Ctrl-C.
#pragma once

#include <functional>

namespace headrace {

// Runs `command`. SIGINT, SIGTERM and SIGHUP interrupt it, so that it drops its writers, and then
// end the process as they would have. A second signal, or a few seconds, end it in any case.
int run_stoppable(const std::function<int()>& command);

}  // namespace headrace
