// An HTTP/1.1 proxy on loopback that injects faults. tests/servers/proxy.py runs it.
//
// Usage: fault_proxy PORT CONTROL_PORT UPSTREAM_PORT [LOG]
//
// A connection to the control port sends lines of NAME=VALUE and then an empty one. It gets a line
// back: the counters as JSON, or a complaint.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "proxy/relay.h"
#include "proxy/socket.h"

namespace headrace::proxy {
namespace {

[[noreturn]] void accept_clients(Proxy& proxy, int listener) {
  for (;;) {
    const int client = ::accept(listener, nullptr, nullptr);
    if (client >= 0) {
      std::thread(relay, std::ref(proxy), client).detach();
    } else {  // In an outage.
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
}

std::string obey(Proxy& proxy, Socket& control) {
  std::string complaint;
  for (std::string line; (line = control.read_through("\n")) != "\n";) {
    line.pop_back();
    const size_t equals = line.find('=');
    try {
      proxy.faults.set(line.substr(0, equals), line.substr(equals + 1));
    } catch (const std::logic_error&) {
      complaint = fmt::format("cannot set {}\n", line);
    }
  }
  if (!complaint.empty()) return complaint;
  return fmt::format(R"({{"connections": {}, "requests": {}, "running": {}, "most_running": {}, )"
                     R"("bytes_down": {}, "bytes_up": {}}})"
                     "\n",
                     proxy.connections.load(), proxy.requests.load(), proxy.running.load(),
                     proxy.most_running.load(), proxy.bytes_down.load(), proxy.bytes_up.load());
}

[[noreturn]] void serve(Proxy& proxy, uint16_t port, uint16_t control_port) {
  const int listener = listen_on(port);
  const int controls = listen_on(control_port);
  std::thread(accept_clients, std::ref(proxy), listener).detach();
  for (;;) {
    try {
      Socket control(::accept(controls, nullptr, nullptr));
      control.write(obey(proxy, control));
      // A listener that is shut down refuses connections, and keeps its port.
      if (proxy.faults.is_out()) {
        ::shutdown(listener, SHUT_RD);
      } else {
        ::listen(listener, SOMAXCONN);
      }
      control.flush();
    } catch (const Broken& error) {
      fmt::print(stderr, "control: {}\n", error.what());
    }
  }
}

// Each connection takes up to six.
void allow_all_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace headrace::proxy

int main(int argc, char** argv) try {
  if (argc != 4 && argc != 5) return 2;
  const auto port = [&](int at) { return static_cast<uint16_t>(std::stoul(argv[at])); };
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  headrace::proxy::allow_all_descriptors();
  static headrace::proxy::Proxy proxy;
  proxy.upstream_port = port(3);
  if (argc == 5) {
    proxy.log = ::open(argv[4], O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);
    if (proxy.log < 0) throw std::runtime_error("cannot open the log");
  }
  headrace::proxy::serve(proxy, port(1), port(2));
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
