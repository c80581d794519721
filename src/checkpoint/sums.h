// The checksums of a shard, in a file beside it.
//
// Pieces begin with each tensor, and are finer in small ones, so that a rank that wants an eighth
// of every tensor reads little more. Each sum is salted with the checkpoint's id and the shard's
// name, so that another shard's pair of files cannot pass for these.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "checkpoint/safetensors.h"

namespace headrace::checkpoint {

uint64_t piece_bytes(uint64_t tensor_bytes);
inline uint64_t piece_count(uint64_t tensor_bytes) {
  return divide_up(tensor_bytes, piece_bytes(tensor_bytes));
}

// Gives the CRC of each `piece` bytes of a range, and of what is left.
using PieceCrcs = std::function<std::vector<uint32_t>(Interval range, uint64_t piece)>;

uint32_t salt_of(std::string_view id, std::string_view shard_name);

// What comes before the pieces' sums.
struct SumsHead {
  static constexpr size_t kBytes = 32;

  uint64_t shard_bytes = 0;
  uint64_t header_bytes = 0;
  uint32_t header_crc = 0;

  std::string encode(uint32_t salt) const;
  static SumsHead decode(std::string_view bytes, uint32_t salt, std::string_view origin);
};

// Sums a shard from its parts, which any threads may give in any order.
class Summer {
 public:
  Summer(std::string_view header, std::span<const Stored> tensors);

  void add(uint64_t offset, std::string_view bytes);
  // For bytes that are out of reach. If `crcs` throws, nothing was added.
  void add(Interval part, const PieceCrcs& crcs);

  // The whole file of sums, once every part was added.
  std::string encode(uint32_t salt);

 private:
  struct Tensor {
    Interval range;
    size_t first_sum;
  };
  // Of a piece that two parts share.
  struct Fragment {
    uint64_t offset;
    uint64_t bytes;
    size_t sum;
    uint32_t crc;
  };

  SumsHead head_;
  std::vector<Tensor> tensors_;
  std::vector<uint32_t> sums_;
  std::mutex mutex_;
  std::vector<Fragment> fragments_;
};

}  // namespace headrace::checkpoint
