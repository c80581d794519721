// Runs jobs as they are found, in bounded memory.
#pragma once

#include <functional>

namespace headrace {

using CrewJob = std::function<void()>;
// Waits while the backlog is full.
using Submit = std::function<void(CrewJob)>;

// Calls `find` on one thread, and the jobs that it submits on `threads` others. Failures,
// interrupts and `idle` are as for `parallel_for`.
void run_crew(unsigned threads, size_t backlog, const std::function<void(const Submit&)>& find,
              const std::function<void()>& idle);

}  // namespace headrace
