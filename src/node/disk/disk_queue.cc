#include "node/disk/disk_queue.h"

#include <nlohmann/json.hpp>
#include <system_error>

#include "cluster/wire.h"
#include "node/json_reply.h"

namespace headrace::node {
namespace {

constexpr size_t kMostWaiting = 4096;
constexpr int kRefusedStatus = 409;

Reply failure_reply(const Error& error) {
  Json failure = cluster::as_json(error);
  int status = cluster::status_of(error.code());
  if (const int number = error.errno_value(); number != 0) {
    // The system's message names this node's path, which means nothing to the caller.
    if (error.code() != Code::kNotFound) failure["error"] = std::generic_category().message(number);
    failure["errno"] = number;
    if (error.code() == Code::kIo) {
      failure["code"] = "refused";
      status = kRefusedStatus;
    }
  }
  Reply reply = json_reply(dump_json(failure));
  reply.status = status;
  return reply;
}

Reply stalled_reply() { return failure_reply({Code::kIo, "the disk does not answer its node"}); }

}  // namespace

void DiskQueue::post(std::function<Reply()> work, Respond respond) {
  std::unique_lock lock(mutex_);
  if (const bool is_stalled = is_stalled_; is_stalled || jobs_.size() >= kMostWaiting) {
    lock.unlock();
    respond(is_stalled
                ? stalled_reply()
                : failure_reply({Code::kIo, "the disk has {} requests waiting", kMostWaiting}));
    return;
  }
  if (jobs_.empty()) note_progress();
  const uint64_t number = next_number_++;
  jobs_[number] = {std::move(work), std::move(respond)};
  lock.unlock();
  workers_.post(0, [this, number] { run(number); });
}

void DiskQueue::give_up_after(Duration limit) {
  std::unique_lock lock(mutex_);
  if (running_ == 0 || since(moved_at_) < limit) return;
  is_stalled_ = true;
  const std::map<uint64_t, Job> failed = std::exchange(jobs_, {});
  lock.unlock();
  for (const auto& [number, job] : failed) job.respond(stalled_reply());
}

void DiskQueue::note_progress() { moved_at_ = Clock::now(); }

void DiskQueue::run(uint64_t number) {
  std::unique_lock lock(mutex_);
  const auto waiting = jobs_.find(number);
  if (waiting == jobs_.end()) return;
  std::function<Reply()> work = std::exchange(waiting->second.work, nullptr);
  ++running_;
  lock.unlock();
  Reply reply;
  try {
    const Interruptible watched([this, outer = current_interrupt()] {
      note_progress();
      if (outer != nullptr) (*outer)();
    });
    reply = work();
  } catch (const Error& error) {
    reply = failure_reply(error);
  } catch (const std::exception& error) {
    reply = failure_reply({Code::kIo, "{}", error.what()});
  }
  work = nullptr;  // The body goes before the answer gives its room to another.
  lock.lock();
  --running_;
  is_stalled_ = false;
  note_progress();
  const auto job = jobs_.extract(number);
  lock.unlock();
  if (job) job.mapped().respond(std::move(reply));
}

}  // namespace headrace::node
