// The memory for bytes on their way to pools. The volumes of one process may share one.
#pragma once

#include "base/buffer_pool.h"
#include "base/interrupt.h"
#include "volume/records.h"

namespace headrace::volume {

// Thread-safe. Its sizes are counted in objects: it uploads 8 at once, and is crowded past
// `objects`.
class Room {
 public:
  explicit Room(uint64_t object_bytes = kObjectBytes, uint64_t objects = 20);

  uint64_t object_bytes() const { return object_bytes_; }
  Buffer acquire(size_t bytes) { return buffers_.acquire(bytes); }

  // Then drafts make smaller objects, and do not take larger buffers.
  bool is_crowded() const { return buffers_.held_bytes() > crowded_bytes_; }
  // Then one that is about to wait for more bytes uploads what it has.
  bool is_overfull() const { return buffers_.held_bytes() > crowded_bytes_ + (2 * object_bytes_); }

  // Waits while too much is on its way.
  void begin_upload(uint64_t bytes);
  void end_upload(uint64_t bytes);

 private:
  uint64_t object_bytes_;
  uint64_t crowded_bytes_;
  BufferPool buffers_;
  std::mutex mutex_;
  std::condition_variable uploaded_;
  uint64_t uploading_bytes_ = 0;
};

}  // namespace headrace::volume
