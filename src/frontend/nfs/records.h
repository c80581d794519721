// RPC over TCP: a message is a record, sent as fragments that each start with their length.
#pragma once

#include <array>
#include <span>
#include <string>

#include "base/buffer_pool.h"

namespace headrace::nfs {

inline constexpr size_t kLargestTransferBytes = kMiB;
inline constexpr size_t kSmallRecordBytes = 8 * kKiB;
inline constexpr size_t kLargestRecordBytes = kLargestTransferBytes + (4 * kKiB);

struct Record {
  Buffer buffer;
  size_t size = 0;

  std::string_view bytes() const { return {buffer.get(), size}; }
};

// A length that is only claimed takes no memory: a large buffer follows a full small one.
class RecordReader {
 public:
  explicit RecordReader(BufferPool& small) : small_(small) {}

  // Where the next bytes go. Empty if it is whole, or must be enlarged.
  std::span<char> room();
  // Throws kUsage for a record that is too large.
  void advance(size_t count);
  void enlarge(BufferPool& large);

  bool has_begun() const { return has_begun_; }
  bool is_large() const { return capacity_ > kSmallRecordBytes; }
  size_t left_in_fragment() const { return left_; }
  bool is_whole() const { return is_last_ && left_ == 0; }
  Record take();

 private:
  BufferPool& small_;
  std::array<char, 4> mark_{};
  size_t mark_size_ = 0;
  size_t left_ = 0;  // Of the fragment.
  bool is_last_ = false;
  bool has_begun_ = false;
  Record record_;
  size_t capacity_ = 0;
};

// What goes before a record of one fragment.
std::string mark_for(size_t bytes);

}  // namespace headrace::nfs
