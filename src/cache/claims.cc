#include "cache/claims.h"

#include <algorithm>

#include "base/error.h"

namespace headrace {
namespace {

constexpr std::chrono::seconds kLongestWait{10};
constexpr Duration kLongestPause = std::chrono::milliseconds(8);

}  // namespace

Claims::Claim::Claim(Claims& claims, const SharedFile* file, ObjectId object, Interval pages)
    : claims_(claims) {
  const uint64_t start = object.version >> 2U;
  const Interval range{start + pages.begin, start + pages.end};
  {
    std::unique_lock lock(claims_.mutex_);
    wait_interruptibly(claims_.released_, lock, [&] {
      return std::ranges::none_of(claims_.held_, [&](const Interval& held) {
        return held.begin < range.end && range.begin < held.end;
      });
    });
    range_ = claims_.held_.insert(claims_.held_.end(), range);
  }
  try {
    if (file != nullptr) lock(*file);
  } catch (...) {
    release();
    throw;
  }
}

void Claims::Claim::lock(const SharedFile& file) {
  const auto start = Clock::now();
  for (Duration pause(200); since(start) < kLongestWait;
       pause = std::min(2 * pause, kLongestPause)) {
    try {
      if (file.try_lock(*range_)) {
        locked_ = &file;
        return;
      }
    } catch (const Error&) {
      return;  // Without locks, each process fetches for itself.
    }
    sleep_interruptibly(pause);
  }
}

void Claims::Claim::release() noexcept {
  if (locked_ != nullptr) locked_->unlock(*range_);
  {
    const std::lock_guard lock(claims_.mutex_);
    claims_.held_.erase(range_);
  }
  claims_.released_.notify_all();
}

}  // namespace headrace
