// The least loop of `fi_read` between two processes, with several reads under way.
//
// Usage: bench_bare_rdma PROVIDER SOURCE_BYTES READ_BYTES DEPTH SECONDS. Prints reads a second.
#include <fmt/core.h>
#include <unistd.h>

#include <random>
#include <vector>

#include "base/error.h"
#include "net/rdma/endpoint.h"

namespace headrace::rdma {
namespace {

struct Told {
  uint64_t key = 0;
  uint64_t base = 0;
  std::array<char, kLongestAddress> address{};
};

[[noreturn]] void serve(const std::string& provider, uint64_t bytes, int pipe) {
  const pid_t parent = ::getppid();
  std::vector<char> memory(bytes, 'x');
  auto endpoint = Endpoint::open(provider);
  const Window window = endpoint->expose(memory).window;
  Told told{window.key, window.base};
  window.address.copy(told.address.data(), told.address.size());
  if (::write(pipe, &told, sizeof told) == sizeof told) {
    while (::getppid() == parent) endpoint->progress();
  }
  endpoint.reset();
  ::_exit(0);
}

void run(const std::string& provider, uint64_t source_bytes, uint64_t bytes, size_t depth,
         Duration time) {
  std::array<int, 2> pipe{};
  if (::pipe(pipe.data()) != 0) throw system_error(errno, "open", "a pipe");
  if (::fork() == 0) serve(provider, source_bytes, pipe[1]);
  ::close(pipe[1]);
  Told told;
  if (::read(pipe[0], &told, sizeof told) != sizeof told) throw Error(Code::kIo, "no server");
  Window window{{told.address.data(), told.address.size()}, told.key, 0, bytes};
  std::vector<std::vector<char>> buffers(depth, std::vector<char>(bytes));
  std::vector<Reading> readings(depth, {.has_ended = true});
  const auto endpoint = Endpoint::open(provider);
  std::vector<Region> regions;
  regions.reserve(depth);
  for (std::vector<char>& buffer : buffers) regions.push_back(endpoint->add_local(buffer));
  std::mt19937_64 dice(depth);
  uint64_t started = 0;
  const auto start = Clock::now();
  for (; since(start) < time; endpoint->progress()) {
    for (size_t slot = 0; slot < depth; ++slot) {
      if (!readings[slot].failure.empty()) throw Error(Code::kIo, "{}", readings[slot].failure);
      if (!readings[slot].has_ended) continue;
      window.base = told.base + (dice() % (source_bytes / bytes) * bytes);
      readings[slot].has_ended = !endpoint->start_read(window, regions[slot], readings[slot]);
      started += readings[slot].has_ended ? 0 : 1;
    }
  }
  if (buffers[0].back() != 'x') throw Error(Code::kIo, "nothing was read");
  fmt::print("{}\n", static_cast<double>(started - depth) / seconds_of(since(start)));
}

}  // namespace
}  // namespace headrace::rdma

int main(int argc, char** argv) try {
  if (argc != 6) return 2;
  headrace::rdma::run(argv[1], std::stoull(argv[2]), std::stoull(argv[3]), std::stoul(argv[4]),
                      std::chrono::seconds(std::stoi(argv[5])));
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
