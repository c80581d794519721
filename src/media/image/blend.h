// The two inner loops of resampling. Their results are the same with any instructions.
#pragma once

#include "media/image/taps.h"

namespace headrace::media::image {

enum class Instructions : std::uint8_t { kPortable, kFastest };

// Both loops may read and write this far past the end of a row.
inline constexpr size_t kRowSlackBytes = 64;

// One row from several, with a weight for each.
void blend_rows(std::span<const uint8_t* const> rows, const int16_t* weights, size_t bytes,
                uint8_t* out, Instructions instructions);

// Resamples rows of RGB along their length. The taps must outlive it.
class ColumnBlender {
 public:
  ColumnBlender(const Taps& taps, Instructions instructions);

  // Of the row that `blend` is given. Those past the taps' span do not count.
  size_t bytes_read() const;
  void blend(const uint8_t* row, uint8_t* out) const;

 private:
  const Taps* taps_;
  // The same taps for AVX2, each run padded to `steps_` of four pixels. Empty without it.
  size_t steps_ = 0;
  std::vector<uint32_t> offsets_;
  std::vector<int16_t> weights_;
};

}  // namespace headrace::media::image
