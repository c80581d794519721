#include "volume/draft.h"

#include <algorithm>

namespace headrace::volume {
namespace {

constexpr size_t kMostExtents = 16384;
constexpr size_t kMostChunks = 512;
constexpr uint64_t kSmallestBuffer = 32 * kKiB;

const Object& await(const std::shared_future<Object>& uploaded) {
  while (uploaded.wait_for(kInterruptInterval) != std::future_status::ready) check_interrupt();
  return uploaded.get();
}

}  // namespace

bool Draft::overwrite(uint64_t offset, std::string_view bytes) {
  if (offset >= extents_.end()) return false;
  const Extents there = extents_.within({offset, offset + bytes.size()});
  if (there.size() != 1 || there[0].length != bytes.size() || there[0].object <= sealed_.size())
    return false;
  std::ranges::copy(bytes, open_.get() + there[0].start);
  return true;
}

// Most files are small, so the first buffer grows.
void Draft::make_room(uint64_t bytes) {
  if (used_ + bytes <= capacity_) return;
  capacity_ = pool_.room().object_bytes();
  // Behind a slow pool, every thread of a server may be waiting with one of these.
  const uint64_t middle = pool_.room().is_overfull() ? 512 * kKiB : 2 * kMiB;
  for (const uint64_t size : {2 * kMiB, middle, 256 * kKiB, kSmallestBuffer}) {
    if (used_ + bytes <= size && (sealed_.empty() || pool_.room().is_crowded())) capacity_ = size;
  }
  Buffer larger = pool_.acquire(capacity_);
  std::copy_n(open_.get(), used_, larger.get());
  open_ = std::move(larger);
}

void Draft::write(uint64_t offset, std::string_view bytes) {
  if (overwrite(offset, bytes)) return;
  const uint64_t object_bytes = pool_.room().object_bytes();
  while (!bytes.empty()) {
    const uint64_t count = std::min(bytes.size(), object_bytes - used_);
    if (used_ + count > capacity_ && used_ > kLargestInlineBytes && pool_.room().is_crowded())
      seal();
    make_room(count);
    std::copy_n(bytes.data(), count, open_.get() + used_);
    extents_.put({offset, count, sealed_.size() + 1, used_});
    used_ += count;
    offset += count;
    bytes.remove_prefix(count);
    if (used_ == object_bytes) seal();
  }
}

void Draft::pause() {
  if (used_ > 0 && capacity_ > kSmallestBuffer && pool_.room().is_overfull()) seal();
}

void Draft::seal() {
  for (; checked_ < sealed_.size() &&
         sealed_[checked_].uploaded.wait_for(Duration()) == std::future_status::ready;
       ++checked_) {
    sealed_[checked_].uploaded.get();
  }
  if (session_ == 0) session_ = enrolment_.session();
  sealed_.push_back(
      {open_, pool_.upload(enrolment_.id_near(near_), session_, open_, used_, capacity_, kind_)});
  open_.reset();
  capacity_ = used_ = 0;
}

void Draft::read(const Extent& part, std::span<char> out) const {
  const Buffer bytes = part.object > sealed_.size() ? open_ : sealed_[part.object - 1].bytes.lock();
  if (bytes) {
    std::copy_n(bytes.get() + part.start, part.length, out.begin());
  } else {
    pool_.read(await(sealed_[part.object - 1].uploaded), part.start, out);
  }
}

bool Draft::is_large() const {
  return extents_.count() >= kMostExtents || sealed_.size() >= kMostChunks;
}

Written Draft::finish(bool may_inline) {
  if (used_ > (may_inline ? kLargestInlineBytes : 0)) seal();
  Written written{.session = session_, .extents = extents_.all()};
  for (const Chunk& chunk : sealed_) written.objects.push_back(await(chunk.uploaded));
  for (Extent& extent : written.extents) {
    if (extent.object <= sealed_.size()) {
      extent.object = written.objects[extent.object - 1].id;
    } else {
      extent = {extent.at, extent.length, 0, 0,
                std::make_shared<std::string>(open_.get() + extent.start, extent.length)};
    }
  }
  return written;
}

Written Draft::give_up() {
  open_.reset();
  Written written{.session = session_};
  for (const Chunk& chunk : sealed_) {
    try {
      written.objects.push_back(await(chunk.uploaded));
    } catch (const Error&) {
      check_interrupt();
    }
  }
  return written;
}

}  // namespace headrace::volume
