// What happens to each request. tests/servers/proxy.py describes the settings.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <random>
#include <string>

namespace headrace::proxy {

enum class Fault : std::uint8_t {
  kNone,
  kStuckBefore,
  kStuckInBody,
  kSlowDown,
  kCutBefore,
  kCutInBody,
  kCutAfter,
  kOverLimit,
  kOutage,
  kFlip,
};

std::string_view name_of(Fault fault);

struct Fate {
  Fault fault = Fault::kNone;
  double rtt_seconds = 0;
  double stuck_seconds = 0;
};

// Thread-safe. A seed fixes the fate of the n-th request to arrive.
class Faults {
 public:
  // Throws std::invalid_argument.
  void set(const std::string& name, const std::string& value);

  // `running` counts this request too.
  Fate draw(uint64_t running, std::string_view target);
  // Whether to damage a body, which then counts as one of those asked for.
  bool take_flip(std::string_view target);
  bool is_out() const { return is_out_; }

 private:
  Fault pick();

  std::mutex mutex_;
  std::mt19937_64 random_{std::random_device()()};
  double rtt_ms_ = 0;
  double stuck_ = 0;
  double stuck_seconds_ = 2;
  double slow_down_ = 0;
  double cut_ = 0;
  Fault cut_at_ = Fault::kNone;  // Anywhere.
  uint64_t most_requests_ = 0;
  uint64_t flips_ = 0;
  std::string flip_path_;
  std::string only_path_;
  std::atomic<bool> is_out_{false};
};

}  // namespace headrace::proxy
