#include "net/rdma/driver.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>

#include "base/error.h"
#include "base/settings.h"

namespace headrace::rdma {

Driver::Driver(std::string setting, Duration patience)
    : setting_(std::move(setting)),
      patience_(patience),
      waker_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  std::thread([this] { run(); }).detach();
}

bool Driver::hangs() {
  const std::lock_guard lock(mutex_);
  if (!round_began_at_ || since(*round_began_at_) <= patience_) return false;
  if (!std::exchange(has_warned_, true)) warn("libfabric hangs; going by TCP while it does");
  return true;
}

void Driver::post(Task task) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(task));
  }
  changed_.notify_all();
  wake();
}

void Driver::wake() const { ::eventfd_write(waker_, 1); }

void Driver::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
  wake();
  changed_.wait_for(lock, std::chrono::seconds(1), [this] { return has_stopped_; });
}

void Driver::rest(Endpoint* endpoint, Duration idle) const {
  // Being woken costs more than a block's transfer can spare.
  if (idle < std::chrono::milliseconds(2)) {
    std::this_thread::yield();
    return;
  }
  const int descriptor = endpoint == nullptr ? -1 : endpoint->wait_descriptor();
  // Some providers take up a new connection only when they are polled.
  const timespec most{0, descriptor < 0 ? 100'000 : 5'000'000};
  std::array<pollfd, 2> both{{{descriptor, POLLIN, 0}, {waker_, POLLIN, 0}}};
  ::ppoll(both.data(), both.size(), &most, nullptr);
  if (eventfd_t count = 0; both[1].revents != 0) ::eventfd_read(waker_, &count);
}

void Driver::run() {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  std::list<Task> tasks;
  std::unique_ptr<Endpoint> endpoint;
  for (auto busy_at = Clock::now();;) {
    {
      std::unique_lock lock(mutex_);
      round_began_at_.reset();
      changed_.wait(lock, [&] { return is_stopping_ || !tasks.empty() || !posted_.empty(); });
      if (is_stopping_) break;
      round_began_at_ = Clock::now();
      if (!posted_.empty()) busy_at = Clock::now();
      tasks.splice(tasks.end(), posted_);
    }
    try {
      if (endpoint) endpoint->progress();
    } catch (const Error&) {
      endpoint.reset();
    }
    if (tasks.remove_if([&](const Task& task) { return task(endpoint); }) > 0)
      busy_at = Clock::now();
    if (!tasks.empty()) rest(endpoint.get(), since(busy_at));
  }
  endpoint.reset();
  const std::lock_guard lock(mutex_);
  has_stopped_ = true;
  changed_.notify_all();
}

}  // namespace headrace::rdma
