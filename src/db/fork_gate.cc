#include "db/fork_gate.h"

#include <pthread.h>

#include <list>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace::db {
namespace {

// The thread that is waited for may need a lock that the forking one holds, such as Python's.
constexpr Duration kLongestWait = std::chrono::seconds(10);

struct Gates {
  std::mutex mutex;
  std::condition_variable changed;
  size_t holders = 0;
  size_t forks = 0;  // That are waiting.
  bool has_inherited = false;
  std::list<std::function<void()>> closers;
};

thread_local unsigned depth = 0;

Gates*& current();

void before_fork() {
  Gates& gates = *current();
  std::unique_lock lock(gates.mutex);
  ++gates.forks;
  if (gates.changed.wait_for(lock, kLongestWait, [&] { return gates.holders == 0; })) {
    for (const auto& close : gates.closers) close();
  }
  std::ignore = lock.release();
}

void in_parent() {
  Gates& gates = *current();
  --gates.forks;
  gates.mutex.unlock();
  gates.changed.notify_all();
}

// The old ones are leaked, since threads that are gone may have been waiting on them.
void in_child() {
  Gates& old = *current();
  current() = new Gates{.has_inherited = old.has_inherited || old.holders > 0};
  old.mutex.unlock();
}

Gates*& current() {
  static auto* gates = new Gates;
  [[maybe_unused]] static const int registered = pthread_atfork(before_fork, in_parent, in_child);
  return gates;
}

}  // namespace

ForkGate::ForkGate() {
  if (depth == 0) {
    Gates& gates = *current();
    std::unique_lock lock(gates.mutex);
    if (gates.has_inherited) {
      throw Error(Code::kUsage, "this process was forked in the middle of a SQLite transaction")
          .with_hint("start it with spawn or forkserver");
    }
    gates.changed.wait(lock, [&] { return gates.forks == 0; });
    ++gates.holders;
  }
  ++depth;
}

ForkGate::~ForkGate() {
  if (--depth > 0) return;
  Gates& gates = *current();
  const std::lock_guard lock(gates.mutex);
  if (--gates.holders == 0 && gates.forks > 0) gates.changed.notify_all();
}

std::shared_ptr<void> close_before_forks(std::function<void()> close) {
  Gates* const gates = current();
  const std::lock_guard lock(gates->mutex);
  const auto own = gates->closers.insert(gates->closers.end(), std::move(close));
  return {gates, [own](Gates* held) {
            const std::lock_guard dropping(held->mutex);
            (*own)();
            held->closers.erase(own);
          }};
}

}  // namespace headrace::db
