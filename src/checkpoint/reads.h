// Turns the parts of tensors that a rank wants from one shard into few reads of little else.
#pragma once

#include "checkpoint/shard.h"

namespace headrace::checkpoint {

// What one stored chunk gives to one target.
struct Transfer {
  const std::string* name = nullptr;
  const Shard::Location* location = nullptr;
  Overlap overlap;
  Interval positions;
  char* into = nullptr;
  uint64_t into_offset = 0;  // Of the byte at `into`, in the target's box.
};

struct Read {
  // Whole pieces of a transfer's chunk.
  struct Span {
    const Transfer* transfer;
    Interval range;
  };

  const Shard* shard = nullptr;
  Interval range;
  std::vector<Span> spans;

  // `buffer` has room for the range. No byte reaches a target before it is verified.
  void perform(char* buffer) const;
};

// In the file's order. They point into `transfers`.
std::vector<Read> plan_reads(const Shard& shard, std::span<const Transfer> transfers);

}  // namespace headrace::checkpoint
