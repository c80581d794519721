// Keeps SQLite's connections out of a forked child. The library notes its locks for the whole
// process, so a child that inherits a connection believes that it holds them, even in connections
// of its own; and the parent may then delete the log under it.
#pragma once

#include <functional>
#include <memory>

namespace headrace::db {

// A fork waits for those that exist, and new ones wait for the fork. They may be nested.
class ForkGate {
 public:
  // Throws kUsage in the child of a fork that could not wait any longer.
  ForkGate();
  ~ForkGate();
  ForkGate(const ForkGate&) = delete;
  ForkGate& operator=(const ForkGate&) = delete;
};

// Until the result is dropped, `close` is called before each fork, while no gate exists; and
// once more when it is dropped.
std::shared_ptr<void> close_before_forks(std::function<void()> close);

}  // namespace headrace::db
