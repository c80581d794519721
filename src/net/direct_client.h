// Requests to our own servers. Unlike HttpClient it knows no proxies, hedges or throttles, and a
// body goes from the socket straight into the caller's memory.
#pragma once

#include <memory>

#include "base/interrupt.h"
#include "net/http.h"

namespace headrace {

struct DirectOptions {
  std::string ca_file;  // Trusted in place of the system's authorities.
  Duration connect_timeout = std::chrono::seconds(2);  // With the TLS handshake.
  size_t most_idle_connections = 256;                  // Over all servers.
  uint64_t most_body_bytes = 128 * kMiB;               // Of an answer that is not read `into`.
};

// Thread-safe. A forked child must neither use nor destroy its parent's.
class DirectClient {
 public:
  explicit DirectClient(DirectOptions options);
  ~DirectClient();
  DirectClient(const DirectClient&) = delete;
  DirectClient& operator=(const DirectClient&) = delete;

  // One attempt, on the caller's thread; a kept connection that proves to have been closed is
  // replaced. The request's `url` is only the path and the query. It fails when no byte has moved
  // for `silence`. It throws only if the thread is interrupted, or the request holds a line break.
  Response send(const Url& server, const Request& request, Duration silence);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace headrace
