// The entropy decoder for a JPEG of one Huffman-coded scan, as nearly all are. It stands in for
// libjpeg-turbo's, which takes most of a photograph's time and is as slow over the blocks outside a
// crop as over those inside. Its coefficients are the same.
#pragma once

#include <deque>
#include <vector>

#include "media/image/huffman_table.h"
#include "media/image/scan_bits.h"

namespace headrace::media::image {

class BaselineScan {
 public:
  // Both take a decoder that has been started.
  static bool fits(jpeg_decompress_struct& info);
  // `bytes` are as for ScanBits. `columns` are those of the scaled picture that the decoder gives.
  BaselineScan(const jpeg_decompress_struct& info, std::string_view bytes, Interval columns);

  // As the library's `decode_mcu`: the blocks are zero, or null if they are not wanted.
  void decode_unit(JBLOCKROW* blocks);

 private:
  struct Block {
    const HuffmanTable* dc;
    const HuffmanTable* ac;
    size_t channel;
  };

  ScanBits bits_;
  std::deque<HuffmanTable> tables_;
  std::vector<Block> blocks_;  // Of a unit.
  std::array<uint32_t, MAX_COMPS_IN_SCAN> last_dc_{};
  uint32_t units_in_row_;
  uint32_t column_ = 0;
  Interval wanted_;  // Of the units in a row.
  uint32_t restart_interval_;
  uint32_t since_restart_ = 0;
  uint32_t restarts_ = 0;
};

}  // namespace headrace::media::image
