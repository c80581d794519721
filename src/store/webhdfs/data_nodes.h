// The second step of a read or a write, at the address to which a name node has redirected it.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "net/http_client.h"

namespace headrace::webhdfs {

// Thread-safe.
class DataNodes {
 public:
  explicit DataNodes(HttpOptions options) : http_(std::move(options)) {}

  // One attempt. A node that fails it is avoided for a while.
  Response send(const Request& request);

  // The parameter that asks a name node to choose none of those, or nothing.
  std::string exclusion();

  // For when no others are left.
  void forgive();

  const HttpClient& http() const { return http_; }

 private:
  // Not the name nodes' client: they may well answer where no data node can be reached.
  HttpClient http_;
  std::mutex mutex_;
  std::map<std::string, Clock::time_point> failed_at_;
};

}  // namespace headrace::webhdfs
