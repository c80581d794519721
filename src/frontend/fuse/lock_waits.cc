#include "frontend/fuse/lock_waits.h"

#include <algorithm>

namespace headrace::fuse {
namespace {

constexpr Duration kShortestPause = std::chrono::milliseconds(5);
constexpr Duration kLongestPause = std::chrono::milliseconds(250);

}  // namespace

LockWaits::LockWaits() : ticker_([this] { return poll(); }) {}

LockWaits::~LockWaits() {
  ticker_.stop();
  waits_.splice(waits_.end(), arrived_);
  for (const Wait& wait : waits_) fuse_reply_err(wait.request, ENOTCONN);
}

void LockWaits::add(fuse_req_t request, std::function<bool()> attempt) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back({request, std::move(attempt)});
  ticker_.wake();
}

void LockWaits::wake() {
  is_woken_ = true;
  ticker_.wake();
}

bool LockWaits::has_ended(Wait& wait, bool must_try) {
  if (fuse_req_interrupted(wait.request) != 0) {
    fuse_reply_err(wait.request, EINTR);
    return true;
  }
  if (!must_try && since(wait.tried_at) < std::min(since(wait.since) / 8, kLongestPause))
    return false;
  try {
    wait.tried_at = Clock::now();
    if (!wait.attempt()) return false;
    fuse_reply_err(wait.request, 0);
  } catch (const std::exception& failure) {
    reply_failure(wait.request, failure);
  }
  return true;
}

Duration LockWaits::poll() {
  {
    const std::lock_guard lock(mutex_);
    waits_.splice(waits_.end(), arrived_);
  }
  const bool must_try = is_woken_.exchange(false);
  std::erase_if(waits_, [must_try](Wait& wait) { return has_ended(wait, must_try); });
  return waits_.empty() ? Duration(std::chrono::hours(1)) : kShortestPause;
}

}  // namespace headrace::fuse
