// One limit on bytes a second, for many threads.
#pragma once

#include <memory>
#include <string_view>

#include "store/store.h"

namespace headrace {

// Reads "100MB/s" or "64k".
uint64_t parse_rate(std::string_view text);

// Thread-safe.
class Bandwidth {
 public:
  // 0 is no limit.
  explicit Bandwidth(uint64_t bytes_per_second) : rate_(bytes_per_second) {}

  // The most to move at once for the flow to be smooth, up to `most`.
  uint64_t step_bytes(uint64_t most) const;

  // Waits until it is the turn of `bytes`.
  void take(uint64_t bytes);

  // A reader whose reads take their turns. It must not outlive this.
  std::shared_ptr<Reader> pace(std::shared_ptr<Reader> reader);

 private:
  uint64_t rate_;
  std::mutex mutex_;
  Clock::time_point free_at_ = Clock::now();
};

}  // namespace headrace
