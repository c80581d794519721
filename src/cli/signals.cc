#include "cli/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
constexpr unsigned kCleanUpSeconds = 5;

std::atomic<int> received{0};

void end_process(int /*number*/) {
  static_cast<void>(std::signal(received, SIG_DFL));
  static_cast<void>(std::raise(received));
}

void ask_to_stop(int number) {
  if (received.exchange(number) != 0) end_process(number);
  static_cast<void>(std::signal(SIGALRM, end_process));
  ::alarm(kCleanUpSeconds);
}

class Handlers {
 public:
  Handlers() {
    struct sigaction ours = {};
    ours.sa_handler = ask_to_stop;
    ours.sa_flags = SA_RESTART;
    for (size_t i = 0; i < kSignals.size(); ++i) {
      ::sigaction(kSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler != SIG_IGN)
        ::sigaction(kSignals[i], &ours, nullptr);  // As in nohup.
    }
  }
  ~Handlers() {
    for (size_t i = 0; i < kSignals.size(); ++i) ::sigaction(kSignals[i], &before_[i], nullptr);
  }
  Handlers(const Handlers&) = delete;
  Handlers& operator=(const Handlers&) = delete;

 private:
  std::array<struct sigaction, kSignals.size()> before_{};
};

void end_if_stopped() {
  if (received == 0) return;
  static_cast<void>(std::fflush(stdout));
  end_process(received);
}

}  // namespace

int run_stoppable(const std::function<int()>& command) {
  const Handlers handlers;
  const Interruptible until_signalled([] {
    if (received != 0) throw Error(Code::kCancelled, "it was stopped");
  });
  try {
    const int status = command();
    end_if_stopped();
    return status;
  } catch (...) {
    end_if_stopped();
    throw;
  }
}

}  // namespace headrace
