#include "copy/bandwidth.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace headrace {
namespace {

// Time lost to a late waking or a round trip is made up, but a long pause earns no burst.
constexpr Duration kLongestCredit = std::chrono::milliseconds(100);

class PacedReader final : public Reader {
 public:
  PacedReader(std::shared_ptr<Reader> file, Bandwidth& bandwidth)
      : file_(std::move(file)), bandwidth_(bandwidth) {}

  const ObjectInfo& info() const override { return file_->info(); }
  void check_unchanged() const override { file_->check_unchanged(); }
  bool is_remote() const override { return file_->is_remote(); }
  void read(uint64_t offset, std::span<char> out) const override {
    bandwidth_.take(out.size());
    file_->read(offset, out);
  }

 private:
  std::shared_ptr<Reader> file_;
  Bandwidth& bandwidth_;
};

}  // namespace

uint64_t parse_rate(std::string_view text) {
  const uint64_t rate =
      parse_size(lower_case(text).ends_with("/s") ? text.substr(0, text.size() - 2) : text);
  if (rate == 0) throw Error(Code::kUsage, "a bandwidth must be above 0, not {}", quote(text));
  return rate;
}

uint64_t Bandwidth::step_bytes(uint64_t most) const {
  return rate_ == 0 ? most : std::min(std::max(std::bit_floor(rate_ / 16), 4 * kKiB), most);
}

void Bandwidth::take(uint64_t bytes) {
  if (rate_ == 0) return;
  std::unique_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  free_at_ = std::max(free_at_, now - kLongestCredit) +
             std::chrono::nanoseconds(static_cast<int64_t>(Uint128{bytes} * 1'000'000'000 / rate_));
  const auto wait = std::chrono::ceil<Duration>(free_at_ - now);
  lock.unlock();
  sleep_interruptibly(wait);
}

std::shared_ptr<Reader> Bandwidth::pace(std::shared_ptr<Reader> reader) {
  if (rate_ == 0) return reader;
  return std::make_shared<PacedReader>(std::move(reader), *this);
}

}  // namespace headrace
