// Keeps the process's exit from tearing down OpenSSL under a thread that is using it. A Python
// daemon thread's loader is never destroyed, so its threads are still at work then.
#pragma once

namespace headrace {

// Exit interrupts the threads that hold one, and waits a moment for them.
class ExitGate {
 public:
  // Throws kCancelled once the process is exiting.
  ExitGate();
  ~ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;
};

// Throws likewise.
void check_not_exiting();

}  // namespace headrace
