#include "copy/crew.h"

#include <deque>

#include "base/workers.h"

namespace headrace {

void run_crew(unsigned threads, size_t backlog, const std::function<void(const Submit&)>& find,
              const std::function<void()>& idle) {
  std::mutex mutex;
  std::condition_variable room;
  std::condition_variable posted;
  std::deque<CrewJob> jobs;
  bool has_all = false;
  const auto lead = [&] {
    find([&](CrewJob job) {
      check_interrupt();
      std::unique_lock lock(mutex);
      wait_interruptibly(room, lock, [&] { return jobs.size() < backlog; });
      jobs.push_back(std::move(job));
      posted.notify_one();
    });
    const std::lock_guard lock(mutex);
    has_all = true;
    posted.notify_all();
  };
  const auto work = [&] {
    while (true) {
      std::unique_lock lock(mutex);
      wait_interruptibly(posted, lock, [&] { return has_all || !jobs.empty(); });
      if (jobs.empty()) return;
      const CrewJob job = std::move(jobs.front());
      jobs.pop_front();
      room.notify_one();
      lock.unlock();
      check_interrupt();
      job();
    }
  };
  parallel_for(threads + 1, threads + 1, [&](size_t i) { i == 0 ? lead() : work(); }, idle);
}

}  // namespace headrace
