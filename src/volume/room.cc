#include "volume/room.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kUploadingObjects = 8;

}  // namespace

Room::Room(uint64_t object_bytes, uint64_t objects)
    : object_bytes_(object_bytes),
      crowded_bytes_(objects * object_bytes),
      buffers_(object_bytes, (kUploadingObjects + 1) * object_bytes) {}

void Room::begin_upload(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  wait_interruptibly(uploaded_, lock, [&] {
    return uploading_bytes_ == 0 || uploading_bytes_ + bytes <= kUploadingObjects * object_bytes_;
  });
  uploading_bytes_ += bytes;
}

void Room::end_upload(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  uploading_bytes_ -= bytes;
  uploaded_.notify_all();
}

}  // namespace headrace::volume
