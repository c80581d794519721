// Requests to one service, over connections that are kept. It adapts to how the service behaves:
// slow reads are hedged, and fewer requests are sent at once while it answers 429 or 503.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/interrupt.h"
#include "net/http.h"

namespace headrace {

struct HttpOptions {
  std::string ca_file;    // Trusted in place of the system's authorities.
  bool use_proxy = true;  // That of http_proxy, https_proxy and no_proxy; never for loopback.
  Duration connect_timeout = std::chrono::seconds(3);
  // An attempt fails when no byte has moved for this long.
  Duration silence_timeout = std::chrono::seconds(30);
  // How long one operation is retried. See Retry.
  Duration patience = std::chrono::minutes(10);
  unsigned most_requests = 128;  // At once.

  // With HEADRACE_TIMEOUT and HEADRACE_PATIENCE.
  static HttpOptions from_environment();
};

struct HttpCounters {
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> retries{0};
  std::atomic<uint64_t> hedges{0};
  std::atomic<uint64_t> throttled{0};
};

// Of all this process's clients.
HttpCounters& http_counters();

// Thread-safe. A forked child must neither use nor destroy its parent's.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);
  ~HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;

  // One attempt, on the caller's thread. Redirects are not followed. It throws only if the thread
  // is interrupted, or a header holds a line break.
  Response send(const Request& request);

  const HttpOptions& options() const { return options_; }
  // Whether the service has ever given an answer that shows its address to be right.
  bool has_worked() const { return has_worked_; }

 private:
  struct Parts;

  HttpOptions options_;
  std::atomic<bool> has_worked_{false};
  std::unique_ptr<Parts> parts_;
};

}  // namespace headrace
