#include "base/interrupt.h"

#include <thread>

#include "base/error.h"
#include "base/exit_gate.h"
#include "base/settings.h"

namespace headrace {
namespace {

thread_local const std::function<void()>* innermost = nullptr;

}  // namespace

Interruptible::Interruptible(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, &check_)) {}

Interruptible::Interruptible(std::stop_token stop)
    : Interruptible([stop = std::move(stop)] {
        if (stop.stop_requested()) throw Error(Code::kCancelled, "it was stopped");
      }) {}

Interruptible::~Interruptible() { innermost = outer_; }

TimeLimit::TimeLimit(Duration limit, std::string what)
    : until_late_(
          [limit, what = std::move(what), start = Clock::now(), outer = current_interrupt()] {
            if (outer != nullptr) (*outer)();
            if (since(start) > limit)
              throw Error(Code::kIo, "{} took over {}", what, format_duration(limit));
          }) {}

void check_interrupt() {
  check_not_exiting();
  if (innermost != nullptr) (*innermost)();
}

const std::function<void()>* current_interrupt() { return innermost; }

void sleep_interruptibly(Duration duration) {
  for (const auto start = Clock::now(); since(start) < duration;) {
    check_interrupt();
    std::this_thread::sleep_for(std::min(duration - since(start), kInterruptInterval));
  }
}

}  // namespace headrace
