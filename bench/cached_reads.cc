// Random reads of one file that is cached, each verified by CRC-32C: through a node, from S3, or
// from the least server that sendfile allows.
//
// Usage: bench_cached_reads node|s3|bare PLACE READ_BYTES THREADS SECONDS. Prints reads a second.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>

#include "base/checksum.h"
#include "base/workers.h"
#include "cluster/cluster_store.h"
#include "open/opener.h"
#include "store/local_file.h"

namespace headrace {
namespace {

using Read = std::function<void(uint64_t offset, std::span<char> out)>;

void check(bool has_worked, std::string_view action) {
  if (!has_worked) throw system_error(errno, action, "the bare server");
}

void send_at_once(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

// A process of its own, with a thread for each connection. A request is an offset and a length.
class BareServer {
 public:
  explicit BareServer(const std::string& path) {
    const Descriptor listener(::socket(AF_INET, SOCK_STREAM, 0));
    socklen_t size = sizeof address_;
    if (listener.get() < 0) throw system_error(errno, "open", "a socket");
    check(::bind(listener.get(), name(), size) == 0 && ::listen(listener.get(), 1024) == 0 &&
              ::getsockname(listener.get(), name(), &size) == 0,
          "listen");
    child_ = ::fork();
    if (child_ != 0) return;
    const Descriptor file(path, O_RDONLY, "open");
    while (true)
      std::thread(serve, ::accept(listener.get(), nullptr, nullptr), file.get()).detach();
  }
  ~BareServer() { ::kill(child_, SIGKILL); }
  BareServer(const BareServer&) = delete;
  BareServer& operator=(const BareServer&) = delete;

  Read connect() {
    const auto socket = std::make_shared<Descriptor>(::socket(AF_INET, SOCK_STREAM, 0));
    check(::connect(socket->get(), name(), sizeof address_) == 0, "connect to");
    send_at_once(socket->get());
    return [socket](uint64_t offset, std::span<char> out) {
      const Interval range{offset, offset + out.size()};
      check(::send(socket->get(), &range, sizeof range, 0) == sizeof range &&
                ::recv(socket->get(), out.data(), out.size(), MSG_WAITALL) == std::ssize(out),
            "read from");
    };
  }

 private:
  sockaddr* name() { return reinterpret_cast<sockaddr*>(&address_); }

  static void serve(int socket, int file) {
    send_at_once(socket);
    for (Interval range; ::recv(socket, &range, sizeof range, MSG_WAITALL) == sizeof range;) {
      for (auto at = static_cast<off_t>(range.begin); std::cmp_less(at, range.end);) {
        if (::sendfile(socket, file, &at, range.end - at) <= 0) return;
      }
    }
  }

  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  pid_t child_ = 0;
};

void run(std::string_view mode, const std::string& typed, uint64_t bytes, unsigned threads,
         Duration time) {
  std::optional<BareServer> server;
  if (mode == "bare") server.emplace(typed);
  const auto reader = with_cluster(make_opener(), cluster::ClusterSettings())(typed).open();
  std::atomic<uint64_t> reads = 0;
  const auto start = Clock::now();
  parallel_for(threads, threads, [&](size_t number) {
    const Read read = server ? server->connect() : Read(std::bind_front(&Reader::read, reader));
    std::string buffer(bytes, '\0');
    for (std::mt19937_64 dice(number); since(start) < time; ++reads) {
      read(dice() % (reader->info().size / bytes) * bytes, buffer);
      if (mode != "node") static_cast<void>(crc32c(buffer));  // A node's client does so itself.
    }
  });
  fmt::print("{}\n", static_cast<double>(reads) / seconds_of(since(start)));
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  if (argc != 6) return 2;
  headrace::run(argv[1], argv[2], std::stoull(argv[3]), static_cast<unsigned>(std::stoul(argv[4])),
                std::chrono::seconds(std::stoi(argv[5])));
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
