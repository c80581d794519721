#include "frontend/fuse/retries.h"

namespace headrace::fuse {
namespace {

// Of threads, and of one's passes.
constexpr size_t kMost = 4096;

// A second try comes at once, unless the database is slow. Those that share an id cannot be told
// when they have ended.
bool is_over(pid_t thread, Clock::time_point refused_at) {
  return since(refused_at) > std::chrono::seconds(thread == 0 ? 1 : 10);
}

}  // namespace

bool Retries::must_refuse(pid_t thread, volume::Id id, bool is_doubtful) {
  const std::lock_guard lock(mutex_);
  if (const auto found = retries_.find(thread); found != retries_.end()) {
    const bool has_ended = is_over(thread, found->second.since);
    if (found->second.passes.extract(id) && !has_ended) is_doubtful = false;
    if (thread != 0 || has_ended) retries_.erase(found);
  }
  if (!is_doubtful) return false;
  if (retries_.size() >= kMost)
    std::erase_if(retries_, [](const auto& one) { return is_over(one.first, one.second.since); });
  Retry& retry = retries_[thread];
  retry.since = Clock::now();
  if (retry.passes.size() >= kMost) retry.passes.clear();
  retry.passes.insert(id);
  return true;
}

void Retries::note_lookup(pid_t thread, volume::Id found) {
  const std::lock_guard lock(mutex_);
  const auto retry = retries_.find(thread);
  if (retry == retries_.end()) return;
  auto& passes = retry->second.passes;
  if (found == 0 && thread != 0) {
    retries_.erase(retry);
  } else if (found != 0 && !passes.contains(found) && passes.size() < kMost) {
    passes.insert(found);
  }
}

}  // namespace headrace::fuse
