#include "base/background.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

namespace headrace {

void run_in_background() {
  static thread_local bool is_set = false;
  if (std::exchange(is_set, true) || ::sched_getscheduler(0) != SCHED_OTHER) return;
  const sched_param none{};
  ::sched_setscheduler(0, SCHED_BATCH, &none);
}

void lower_priority() {
  constexpr int kNiceness = 10;
  const auto thread = static_cast<id_t>(::gettid());
  if (::getpriority(PRIO_PROCESS, thread) < kNiceness)
    ::setpriority(PRIO_PROCESS, thread, kNiceness);
}

}  // namespace headrace
