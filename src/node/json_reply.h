// Answers in JSON. The long ones that clients have yet to take share one budget of memory.
#pragma once

#include "net/http_server.h"

namespace headrace::node {

// For one that is short by its nature.
Reply json_reply(std::string text);
// Its copies share a long body. Throws kIo if there is no room for one.
Reply json_reply(std::string text, const std::string& tenant);

}  // namespace headrace::node
