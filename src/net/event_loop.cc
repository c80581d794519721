#include "net/event_loop.h"

// Boost 1.74 uses std::exchange without including it.
#include <utility>
// Under Clang it would also use std::result_of, which C++20 has dropped.
#define BOOST_ASIO_HAS_STD_INVOKE_RESULT 1
// Its mutexes already order the tasks, and the thread sanitizer cannot follow fences.
#define BOOST_ASIO_DISABLE_FENCED_BLOCK
// Its coroutines are not needed, and slow to compile.
#define BOOST_ASIO_DISABLE_CO_AWAIT
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.h"

namespace headrace {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Stream = asio::posix::basic_stream_descriptor<Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

struct UnlessCancelled {
  void operator()(const boost::system::error_code& failure) const {
    if (failure != asio::error::operation_aborted) task();
  }

  EventLoop::Task task;
};

}  // namespace

struct EventLoop::Parts {
  asio::io_context context{1};
  asio::executor_work_guard<Executor> work{context.get_executor()};
};

EventLoop::EventLoop() {
  try {
    parts_ = std::make_unique<Parts>();
    // Asio opens its descriptors at the first use, which is better now than on the loop's thread.
    const Timer first_use(parts_->context.get_executor());
  } catch (const boost::system::system_error& error) {
    throw Error(Code::kIo, "cannot wait for sockets: {}", error.code().message());
  }
}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  while (!parts_->context.stopped()) {
    try {
      parts_->context.run();
    } catch (const std::exception&) {
      continue;  // A lack of memory must not end the process.
    }
  }
}

void EventLoop::post(Task task) {
  const std::lock_guard lock(mutex_);
  if (parts_) asio::post(parts_->context, std::move(task));
}

void EventLoop::quit() {
  const std::lock_guard lock(mutex_);
  if (parts_) parts_->context.stop();
}

void EventLoop::after(Duration delay, Task task) {
  const auto timer = std::make_shared<Timer>(parts_->context.get_executor(), delay);
  timer->async_wait(UnlessCancelled{[timer, task = std::move(task)] { task(); }});
}

void EventLoop::close() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Parts> parts = std::move(parts_);
  lock.unlock();  // A task that is dropped may post another.
}

struct Watch::Parts {
  Parts(const Executor& executor, int socket) : stream(executor, socket) {}

  Stream stream;
};

Watch::Watch(EventLoop& loop, int socket)
    : parts_(std::make_unique<Parts>(loop.parts_->context.get_executor(), socket)) {}

Watch::~Watch() { parts_->stream.release(); }

void Watch::when_readable(EventLoop::Task task) {
  parts_->stream.async_wait(Stream::wait_read, UnlessCancelled{std::move(task)});
}

void Watch::when_writable(EventLoop::Task task) {
  parts_->stream.async_wait(Stream::wait_write, UnlessCancelled{std::move(task)});
}

}  // namespace headrace
