// The waits between the attempts of one operation, and when to give up.
//
//   for (Retry retry(client, key, "read");;) {
//     Response response = client.send(sign(request));
//     if (!is_transient(response)) return response;
//     retry.wait(response);
//   }
//
// A service that has worked is retried for the client's `patience`, since a run should outlast an
// outage. One that never has is more likely a wrong address, and gets a few seconds.
#pragma once

#include "net/http_client.h"

namespace headrace {

// No connection, a broken one, or the status 408, 429, 500, 502, 503 or 504.
bool is_transient(const Response& response);

class Retry {
 public:
  // Its error reads "KEY: cannot ACTION: CAUSE (N attempts in T)".
  Retry(const HttpClient& client, std::string key, std::string action);

  // Sleeps for a random time under a bound that doubles, and at least as long as Retry-After asks.
  // Throws kIo when it is time to give up. Without a `cause`, the response describes itself.
  void wait(const Response& response, std::string_view cause = "");

 private:
  const HttpClient& client_;
  std::string key_;
  std::string action_;
  Clock::time_point start_ = Clock::now();
  unsigned attempts_ = 0;
};

}  // namespace headrace
