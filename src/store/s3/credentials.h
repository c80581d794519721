// Keys that may expire, kept fresh for any number of threads.
#pragma once

#include <limits>
#include <memory>
#include <string>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace::s3 {

struct Credentials {
  static constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

  std::string access_key;
  std::string secret_key;
  std::string token;
  int64_t expires_ms = kForever;
  std::string origin;  // For messages: "the profile 'a'".
};

// A source's failure that may pass.
class Unavailable : public Error {
 public:
  explicit Unavailable(Error error, bool is_throttled = false)
      : Error(std::move(error)), is_throttled_(is_throttled) {}

  // Whether the service is there, and asks for fewer requests.
  bool is_throttled() const { return is_throttled_; }

 private:
  bool is_throttled_;
};

// Thread-safe.
class CredentialCache {
 public:
  // Makes one attempt. One thread calls it at a time.
  using Source = std::function<Credentials()>;
  using Held = std::shared_ptr<const Credentials>;

  // A source that has worked, or that throttles, is tried for `patience` when keys are needed.
  CredentialCache(Source source, Duration patience)
      : source_(std::move(source)), patience_(patience) {}

  // `time_ms` is the time by the server's clock. While the keys are valid, one caller pays for a
  // refresh and the others go on; if it fails, so does that one.
  Held get(int64_t time_ms);

  // After the server has refused `refused`: whether there are other keys to try.
  bool replace(const Held& refused, int64_t time_ms);

 private:
  // With `lock` held, and `is_fetching_` false. It leaves both so, even if it throws.
  void fetch(std::unique_lock<std::mutex>& lock, int64_t time_ms, bool is_needed);
  Credentials insist(Duration patience) const;

  Source source_;
  Duration patience_;
  std::mutex mutex_;
  std::condition_variable fetched_;
  Held held_;
  int64_t refresh_ms_ = 0;
  bool is_fetching_ = false;
  bool has_warned_ = false;
  // Threads that waited for a fetch share its outcome.
  uint64_t fetches_ = 0;
  std::exception_ptr failure_;
};

}  // namespace headrace::s3
