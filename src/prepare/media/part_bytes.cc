#include "prepare/media/part_bytes.h"

namespace headrace::media_index {
namespace {

constexpr uint64_t kStartBytes = 16;
constexpr uint64_t kStrideBytes = kMiB;

}  // namespace

PartBytes::PartBytes(Content& content, Interval range)
    : begin_(range.begin), size_(content.bytes ? content.bytes->size() : range.size()) {
  if (!content.bytes) file_ = content.open();
  if (file_ && size_ <= kLargestLoadedBytes) content.bytes = read_range(*file_, range);
  if (content.bytes) bytes_ = &*content.bytes;
}

std::string PartBytes::start() {
  if (bytes_ != nullptr) return bytes_->substr(0, kStartBytes);
  std::string bytes(kStartBytes, '\0');
  read(0, bytes);
  return bytes;
}

media::Input PartBytes::input() {
  if (bytes_ != nullptr) return media::Input::of(*bytes_);
  return {.size = size_, .read = [this](uint64_t at, std::span<char> out) { read(at, out); }};
}

// A probe reads nearly all of a clip, and nearly in order, so the sums need no second pass.
void PartBytes::read(uint64_t offset, std::span<char> out) {
  if (offset > summed_ && offset - summed_ <= kStrideBytes) catch_up(offset);
  file_->read(begin_ + offset, out);
  if (Interval{offset, offset + out.size()}.contains(summed_))
    sum(std::string_view(out.data(), out.size()).substr(summed_ - offset));
}

void PartBytes::catch_up(uint64_t end) {
  while (summed_ < end) {
    check_interrupt();
    sum(read_range(*file_, {begin_ + summed_, begin_ + std::min(summed_ + kStrideBytes, end)}));
  }
}

void PartBytes::sum(std::string_view bytes) {
  digest_.update(bytes);
  while (!bytes.empty()) {
    const uint64_t filled = summed_ % kCheckedBytes;
    const std::string_view piece = bytes.substr(0, kCheckedBytes - filled);
    if (filled == 0) {
      checksums_.push_back(crc32c(piece));
    } else {
      checksums_.back() = join_crc32c(checksums_.back(), crc32c(piece), piece.size());
    }
    summed_ += piece.size();
    bytes.remove_prefix(piece.size());
  }
}

void PartBytes::finish(Annex& annex) {
  if (bytes_ != nullptr) sum(*bytes_);
  catch_up(size_);
  if (file_) file_->check_unchanged();
  annex.digest = digest_.hex();
  annex.checksums = std::move(checksums_);
}

}  // namespace headrace::media_index
