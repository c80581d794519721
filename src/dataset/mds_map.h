// Where the tokens of an MDS shard's samples lie in it.
//
// A shard is the number of samples, the offset of each and of the end (uint32s), some JSON, and
// the samples.
#pragma once

#include <vector>

#include "dataset/mds_index.h"
#include "store/store.h"

namespace headrace {

class MdsMap {
 public:
  // Samples of one length, at equal steps. Packed shards have one run in all.
  struct Run {
    uint32_t first_sample = 0;
    uint32_t first_token = 0;
    uint32_t position = 0;  // In the file, of the first token.
    uint32_t length = 0;
    uint32_t stride = 0;
  };

  struct Sample {
    uint32_t first_token = 0;
    uint32_t position = 0;
    uint32_t length = 0;
  };

  // Reads the offsets, and if `needs_every_sample`, the start of each sample. The column must have
  // its type. Throws kCorrupt.
  static MdsMap scan(const Reader& file, const MdsShard& shard);
  static bool needs_every_sample(const MdsColumn& column);

  // The stored form has its own checksum. Decoding checks that all lies inside `file_bytes`.
  std::string encode() const;
  static MdsMap decode(std::string_view stored, const std::string& origin, uint64_t file_bytes,
                       size_t width);

  uint32_t samples() const { return samples_; }
  uint32_t tokens() const { return tokens_; }
  Sample sample(uint32_t number) const;
  uint32_t sample_of_token(uint32_t token) const;

 private:
  // False if the sample's tokens do not lie after the last one's and inside the file.
  bool add(uint64_t position, uint32_t length, size_t width, uint64_t file_bytes);

  std::vector<Run> runs_;
  uint32_t samples_ = 0;
  uint32_t tokens_ = 0;
  uint64_t end_ = 0;
};

// The type of a column whose encoding names none, from the first samples. Throws kInvalid unless
// they leave no doubt.
const MdsDtype* find_mds_dtype(const Reader& file, const MdsShard& shard);

}  // namespace headrace
