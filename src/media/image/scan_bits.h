// The bits of a JPEG's scan. Stuffed bytes are taken out beforehand, a piece at a time, so that
// reading needs no branch.
#pragma once

#include <array>
#include <string_view>

#include "base/integers.h"

namespace headrace::media::image {

// Small enough to be copied into registers.
class BitCursor {
 public:
  explicit BitCursor(const char* bytes) : next_(bytes) { fill(); }

  // The next ones, from the highest down: 56 or more, less those taken since `fill`.
  uint64_t bits() const { return bits_; }
  void fill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56U;
  }
  void take(uint32_t count) {
    bits_ <<= count;
    count_ -= count;
  }

  int64_t bits_before(const char* end) const { return ((end - next_) * 8) + count_; }

 private:
  const char* next_;
  uint64_t bits_ = 0;
  uint32_t count_ = 0;
};

class ScanBits {
 public:
  // `bytes` run from the scan's first to the end of the file.
  explicit ScanBits(std::string_view bytes) : unread_(bytes) {}
  ScanBits(const ScanBits&) = delete;
  ScanBits& operator=(const ScanBits&) = delete;

  // A cursor that may read one MCU, whatever it holds. Past a marker it reads leftovers.
  BitCursor begin_unit() {
    if (!is_at_marker_ && cursor_.bits_before(end_) < kUnitBytes * 8) load_piece();
    return cursor_;
  }
  // Throws if it read past a marker.
  void end_unit(const BitCursor& cursor) {
    cursor_ = cursor;
    if (cursor_.bits_before(end_) < 0) overrun();
  }

  // Goes on after the next marker, and throws unless that is this restart marker, from 0 to 7.
  void restart(uint32_t number);

 private:
  // Ten blocks of 64 steps of 31 bits, and what a cursor reads ahead.
  static constexpr int64_t kUnitBytes = 2560;
  static constexpr int64_t kPieceBytes = 16 * kKiB;

  void load_piece();
  [[noreturn]] static void overrun();

  std::string_view unread_;
  bool is_at_marker_ = false;
  std::array<char, kPieceBytes + kUnitBytes> piece_{};
  char* end_ = piece_.data();
  BitCursor cursor_{end_};
};

}  // namespace headrace::media::image
