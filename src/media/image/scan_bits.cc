#include "media/image/scan_bits.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace::media::image {
namespace {

constexpr char kMark = '\xFF';
constexpr uint32_t kFirstRestart = 0xD0;

}  // namespace

void ScanBits::load_piece() {
  const int64_t bits_left = cursor_.bits_before(end_);
  const int64_t bytes_left = (bits_left + 7) / 8;
  std::memmove(piece_.data(), end_ - bytes_left, static_cast<size_t>(bytes_left));
  end_ = piece_.data() + bytes_left;
  for (const char* full = &piece_[kPieceBytes]; end_ < full && !is_at_marker_;) {
    std::string_view plain = unread_.substr(0, static_cast<size_t>(full - end_));
    plain = plain.substr(0, plain.find(kMark));
    end_ = std::ranges::copy(plain, end_).out;
    unread_.remove_prefix(plain.size());
    if (end_ == full) break;
    // A mark may be repeated, as padding.
    unread_.remove_prefix(std::min(unread_.find_first_not_of(kMark), unread_.size()));
    is_at_marker_ = !unread_.starts_with('\0');
    if (!is_at_marker_) {
      *end_++ = kMark;
      unread_.remove_prefix(1);
    }
  }
  cursor_ = BitCursor(piece_.data());
  cursor_.take(static_cast<uint32_t>((bytes_left * 8) - bits_left));
  if (!is_at_marker_) check_interrupt();
}

void ScanBits::restart(uint32_t number) {
  const auto drop_piece = [&] {
    end_ = piece_.data();
    cursor_ = BitCursor(end_);
  };
  for (drop_piece(); !is_at_marker_; drop_piece()) load_piece();
  if (!unread_.starts_with(static_cast<char>(kFirstRestart + number)))
    throw Error(Code::kInvalid, "the JPEG's pixel data lacks restart marker {}", number);
  unread_.remove_prefix(1);
  is_at_marker_ = false;
}

void ScanBits::overrun() { throw Error(Code::kInvalid, "the JPEG's pixel data ends too soon"); }

}  // namespace headrace::media::image
