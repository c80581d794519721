// Calls the handler, and brings its one reply from any thread to that of the connection.
#pragma once

#include "net/body_budget.h"
#include "net/event_loop.h"
#include "net/http_server.h"

namespace headrace {

// Calls `handler`, and returns the reply if it came during the call and on this thread. Otherwise
// the reply goes to `deliver`, on the loop's thread, unless that has closed. `claim` is held until
// the request is answered.
std::optional<Reply> call_handler(const HttpServer::Handler& handler, Incoming request,
                                  std::unique_ptr<BodyBudget::Claim> claim,
                                  std::shared_ptr<EventLoop> loop, Respond deliver);

}  // namespace headrace
