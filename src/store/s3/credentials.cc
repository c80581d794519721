#include "store/s3/credentials.h"

#include <algorithm>
#include <random>

#include "base/settings.h"

namespace headrace::s3 {
namespace {

// Instance roles have new keys at least five minutes before the old ones expire.
constexpr int64_t kMarginMs = 5 * 60'000;
// Keys that name no end may be in a file that something rotates.
constexpr int64_t kRereadMs = 5 * 60'000;
constexpr int64_t kLeastGapMs = 1000;
constexpr int64_t kAfterFailureMs = 10'000;
constexpr Duration kFirstPatience = std::chrono::seconds(1);
// One attempt that times out takes all of that.
constexpr unsigned kLeastAttempts = 3;

int64_t refresh_time(const Credentials& keys, int64_t time_ms) {
  if (keys.expires_ms == Credentials::kForever) return time_ms + kRereadMs;
  // A source may go on giving keys that are past their end, and that still work.
  if (keys.expires_ms <= time_ms) return time_ms + kAfterFailureMs;
  const int64_t left_ms = keys.expires_ms - time_ms;
  return time_ms + std::max({left_ms - kMarginMs, left_ms / 2, kLeastGapMs});
}

}  // namespace

CredentialCache::Held CredentialCache::get(int64_t time_ms) {
  std::unique_lock lock(mutex_);
  const uint64_t seen = fetches_;
  while (!held_ || time_ms >= refresh_ms_) {
    const bool is_valid = held_ && time_ms < held_->expires_ms;
    if (!is_valid && fetches_ != seen && failure_) std::rethrow_exception(failure_);
    if (!is_fetching_) {
      fetch(lock, time_ms, !is_valid);
      break;
    }
    if (is_valid) break;
    wait_interruptibly(fetched_, lock, [this] { return !is_fetching_; });
  }
  return held_;
}

bool CredentialCache::replace(const Held& refused, int64_t time_ms) {
  std::unique_lock lock(mutex_);
  const uint64_t seen = fetches_;
  wait_interruptibly(fetched_, lock, [this] { return !is_fetching_; });
  if (held_ == refused && fetches_ != seen && failure_) std::rethrow_exception(failure_);
  if (held_ == refused) fetch(lock, time_ms, true);
  return held_->access_key != refused->access_key || held_->secret_key != refused->secret_key ||
         held_->token != refused->token;
}

void CredentialCache::fetch(std::unique_lock<std::mutex>& lock, int64_t time_ms, bool is_needed) {
  const Duration patience = held_ ? patience_ : std::min(patience_, kFirstPatience);
  const auto finish = [&](std::exception_ptr failure) {
    lock.lock();
    is_fetching_ = false;
    ++fetches_;
    failure_ = std::move(failure);
    fetched_.notify_all();
  };
  is_fetching_ = true;
  lock.unlock();
  try {
    Held fresh = std::make_shared<Credentials>(is_needed ? insist(patience) : source_());
    finish(nullptr);
    held_ = std::move(fresh);
    refresh_ms_ = refresh_time(*held_, time_ms);
    has_warned_ = false;
  } catch (const Error& problem) {
    // An interrupt is this thread's own affair, and another may try.
    const bool is_interrupt = problem.code() == Code::kCancelled;
    finish(is_interrupt ? nullptr : std::current_exception());
    if (is_needed || is_interrupt) throw;
    refresh_ms_ = std::min(time_ms + kAfterFailureMs, held_->expires_ms);
    if (!std::exchange(has_warned_, true)) {
      warn(fmt::format("{}; going on with the credentials from before", problem.what()));
    }
  } catch (...) {
    finish(nullptr);
    throw;
  }
}

Credentials CredentialCache::insist(Duration patience) const {
  const Clock::time_point start = Clock::now();
  std::random_device entropy;
  unsigned attempts = 0;
  for (Duration bound = std::chrono::milliseconds(200);;
       bound = std::min<Duration>(2 * bound, std::chrono::seconds(10))) {
    try {
      return source_();
    } catch (const Unavailable& problem) {
      if (problem.is_throttled()) patience = patience_;
      ++attempts;
      if (attempts >= kLeastAttempts && since(start) >= patience) throw;
    }
    sleep_interruptibly(
        Duration(std::uniform_int_distribution<int64_t>(0, bound.count())(entropy)));
  }
}

}  // namespace headrace::s3
