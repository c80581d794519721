// One thread that waits on many sockets. Asio stays behind this header.
#pragma once

#include <functional>
#include <memory>

#include "base/interrupt.h"

namespace headrace {

// Tasks run on the thread that calls `run`.
class EventLoop {
 public:
  using Task = std::function<void()>;

  // Throws kIo.
  EventLoop();
  ~EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Until `quit`. What a task throws ends only that task.
  void run();

  // Any thread may call these two. The task runs once the sockets that are ready have had a turn.
  void post(Task task);
  void quit();

  void after(Duration delay, Task task);

  // Drops the tasks that are left, and all that are posted later. It must not be running, and no
  // Watch may remain.
  void close();

 private:
  friend class Watch;
  struct Parts;

  std::mutex mutex_;
  std::unique_ptr<Parts> parts_;
};

// A socket's place in a loop, for the loop's thread. It must go before the socket is closed.
class Watch {
 public:
  Watch(EventLoop& loop, int socket);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // The task runs once, and also if the socket fails. It may still run just after the Watch goes.
  void when_readable(EventLoop::Task task);
  void when_writable(EventLoop::Task task);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace headrace
