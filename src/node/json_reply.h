// Answers in JSON. The long ones that clients have yet to take share one budget of memory.
#pragma once

#include "net/http_server.h"

namespace headrace::node {

// Its copies share a long body. Throws kIo if there is no room for one.
Reply json_reply(std::string text, int status = 200);

}  // namespace headrace::node
