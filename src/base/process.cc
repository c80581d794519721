#include "base/process.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <fstream>
#include <thread>

#include "base/error.h"

namespace headrace {

unsigned available_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&allowed));
  }
  return std::max(1U, std::thread::hardware_concurrency());
}

uint64_t available_memory_bytes() {
  auto bytes = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  const auto obey = [&bytes](const std::string& path) {
    uint64_t limit = 0;
    if (std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  };
  obey("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  obey("/sys/fs/cgroup/memory.max");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (; line.starts_with("0::/"); line.erase(line.rfind('/'))) {
      obey(fmt::format("/sys/fs/cgroup{}/memory.max", line.substr(3)));
    }
  }
  return bytes;
}

// Making a `std::random_device` asks the processor what it is, which is slow in a virtual machine.
std::string random_id() {
  std::array<uint64_t, 2> words{};
  if (::getentropy(words.data(), sizeof words) != 0)
    throw system_error(errno, "read", "random bytes");
  return fmt::format("{:016x}{:016x}", words[0], words[1]);
}

int64_t now_ms() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

uint64_t fork_generation() {
  static std::atomic<uint64_t> generation{0};
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace headrace
