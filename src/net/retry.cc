#include "net/retry.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "base/error.h"
#include "base/meter.h"
#include "base/settings.h"

namespace headrace {
namespace {

constexpr Duration kFirstBound = std::chrono::milliseconds(40);
constexpr Duration kEarlyBound = std::chrono::seconds(1);
constexpr Duration kLastBound = std::chrono::seconds(10);
constexpr Duration kFirstPatience = std::chrono::seconds(2);
constexpr Duration kQuietFor = std::chrono::seconds(20);
constexpr unsigned kLongestRetryAfterSeconds = 60;

Duration retry_after(const Response& response) {
  const std::string_view text = response.header("retry-after");
  unsigned seconds = 0;
  std::from_chars(text.begin(), text.end(), seconds);
  return std::chrono::seconds(std::min(seconds, kLongestRetryAfterSeconds));
}

// Hundreds of requests meet an outage together, and one of them speaks for all.
bool is_time_to_warn() {
  static std::atomic<Clock::time_point> warned_at{};
  Clock::time_point last = warned_at;
  return since(last) > 3 * kQuietFor && warned_at.compare_exchange_strong(last, Clock::now());
}

}  // namespace

bool is_transient(const Response& response) {
  constexpr std::array kStatuses{408, 429, 500, 502, 503, 504};
  return response.failure == Response::Failure::kUnreachable ||
         response.failure == Response::Failure::kBroken ||
         std::ranges::find(kStatuses, response.status) != kStatuses.end();
}

Retry::Retry(const HttpClient& client, std::string key, std::string action)
    : client_(client), key_(std::move(key)), action_(std::move(action)) {}

void Retry::wait(const Response& response, std::string_view cause) {
  std::string problem = cause.empty() ? response.problem : std::string(cause);
  if (problem.empty()) problem = fmt::format("the server answers {}", response.status);
  const bool has_worked = client_.has_worked();
  const Duration patience = client_.options().patience;
  const Duration spent = since(start_);
  const Duration left = (has_worked ? patience : std::min(patience, kFirstPatience)) - spent;
  ++attempts_;
  if (left <= Duration::zero()) {
    throw Error(Code::kIo, "{}: cannot {}: {} ({} attempt{} in {})", key_, action_, problem,
                attempts_, attempts_ == 1 ? "" : "s", format_duration(spent))
        .with_hint(has_worked ? "HEADRACE_PATIENCE sets how long a failing store is tried"
                              : "check the address, and that the server is running");
  }
  if (spent > kQuietFor && is_time_to_warn()) {
    warn(fmt::format("{}: {}; trying for up to {} more", key_, problem, format_duration(left)));
  }
  ++http_counters().retries;
  Meter::note(Meter::kRetry);
  // Not a seeded generator, which forked ranks would share.
  std::random_device entropy;
  // A short outage should not be made much longer by the last wait in it.
  const Duration bound = std::min(kFirstBound * (1 << std::min(attempts_ - 1, 10U)),
                                  std::clamp(spent / 8, kEarlyBound, kLastBound));
  const Duration jitter(std::uniform_int_distribution<int64_t>(0, bound.count())(entropy));
  sleep_interruptibly(std::min(retry_after(response) + jitter, left));
}

}  // namespace headrace
