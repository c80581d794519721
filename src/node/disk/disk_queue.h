// Requests that wait for one disk, on threads that do nothing else. A device that hangs takes those
// threads with it, so its requests are answered without them, and the room of their bodies freed.
#pragma once

#include "base/workers.h"
#include "net/http_server.h"

namespace headrace::node {

// Thread-safe.
class DiskQueue {
 public:
  explicit DiskQueue(unsigned threads) : workers_(threads) {}

  // What `work` throws is the answer. It shows progress by calling `check_interrupt`.
  void post(std::function<Reply()> work, Respond respond);

  // If requests wait and none has made progress for `limit`, they fail, and so do new ones until
  // one of those that had started comes back.
  void give_up_after(Duration limit);

 private:
  struct Job {
    std::function<Reply()> work;  // Null once it has started.
    Respond respond;
  };

  void run(uint64_t number);
  void note_progress();

  std::mutex mutex_;
  std::map<uint64_t, Job> jobs_;  // Those not answered.
  uint64_t next_number_ = 0;
  unsigned running_ = 0;
  std::atomic<Clock::time_point> moved_at_;
  bool is_stalled_ = false;
  Workers workers_;
};

}  // namespace headrace::node
