#include "frontend/nfs/records.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace headrace::nfs {
namespace {

constexpr uint32_t kLastFragment = 0x8000'0000;

}  // namespace

std::span<char> RecordReader::room() {
  if (is_whole()) return {};
  if (left_ == 0) return std::span(mark_).subspan(mark_size_);
  if (capacity_ == 0) {
    record_.buffer = small_.acquire(kSmallRecordBytes);
    capacity_ = kSmallRecordBytes;
  }
  return {record_.buffer.get() + record_.size, std::min(left_, capacity_ - record_.size)};
}

void RecordReader::advance(size_t count) {
  has_begun_ = true;
  if (left_ > 0) {
    left_ -= count;
    record_.size += count;
    return;
  }
  mark_size_ += count;
  if (mark_size_ < mark_.size()) return;
  mark_size_ = 0;
  const uint32_t mark = ntohl(std::bit_cast<uint32_t>(mark_));
  is_last_ = (mark & kLastFragment) != 0;
  left_ = mark & ~kLastFragment;
  if (record_.size + left_ > kLargestRecordBytes)
    throw Error(Code::kUsage, "the record is too large");
}

void RecordReader::enlarge(BufferPool& large) {
  Buffer larger = large.acquire(is_last_ ? record_.size + left_ : kLargestRecordBytes);
  std::copy_n(record_.buffer.get(), record_.size, larger.get());
  record_.buffer = std::move(larger);
  capacity_ = kLargestRecordBytes;
}

Record RecordReader::take() {
  is_last_ = has_begun_ = false;
  capacity_ = 0;
  return std::exchange(record_, {});
}

std::string mark_for(size_t bytes) {
  const auto mark =
      std::bit_cast<std::array<char, 4>>(htonl(kLastFragment | static_cast<uint32_t>(bytes)));
  return {mark.data(), mark.size()};
}

}  // namespace headrace::nfs
