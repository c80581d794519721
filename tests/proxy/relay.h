// Passes one client's requests to the server and its answers back, with their faults.
#pragma once

#include "proxy/faults.h"

namespace headrace::proxy {

// What the connections share.
struct Proxy {
  uint16_t upstream_port = 0;
  int log = -1;  // A descriptor that appends, or none.
  Faults faults;
  std::atomic<uint64_t> connections{0};
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> running{0};
  std::atomic<uint64_t> most_running{0};
  // Of bodies.
  std::atomic<uint64_t> bytes_down{0};
  std::atomic<uint64_t> bytes_up{0};
};

// Returns when the connection ends, and closes it.
void relay(Proxy& proxy, int client);

}  // namespace headrace::proxy
