#include "base/exit_gate.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace {
namespace {

std::atomic<bool> is_exiting{false};
std::atomic<int> holders{0};

void close_gate() {
  is_exiting = true;
  for (const auto start = Clock::now(); holders > 0 && since(start) < std::chrono::seconds(5);) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

void check_not_exiting() {
  if (is_exiting) throw Error(Code::kCancelled, "the process is exiting");
}

ExitGate::ExitGate() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { holders = 0; });
  ++holders;
  try {
    check_not_exiting();
  } catch (const Error&) {
    --holders;
    throw;
  }
}

ExitGate::~ExitGate() {
  // Handlers run in reverse order, so this one must come after those of the libraries just used.
  [[maybe_unused]] static const int registered = std::atexit(close_gate);
  --holders;
}

}  // namespace headrace
