#include "media/image/huffman_table.h"

#include <algorithm>

#include "base/error.h"

namespace headrace::media::image {
namespace {

constexpr uint32_t kSixteenZeros = 0xF0;

Step step_for(uint32_t symbol, uint32_t code_bits, bool is_dc) {
  const uint32_t value_bits = symbol & 15U;
  const bool ends_block = !is_dc && value_bits == 0 && symbol != kSixteenZeros;
  const uint32_t coefficients = ends_block ? kEndOfBlock : (symbol >> 4U) + 1;
  return (code_bits + value_bits) | (coefficients << 6U) | (((1U << value_bits) - 1) << 16U);
}

}  // namespace

HuffmanTable::HuffmanTable(const JHUFF_TBL& codes, bool is_dc) {
  uint32_t code = 0;
  uint32_t symbol = 0;
  for (uint32_t length = 1; length <= kLongestCode; ++length) {
    for (uint32_t left = codes.bits[length]; left > 0; --left, ++symbol) {
      symbols_[symbol] = step_for(codes.huffval[symbol], length, is_dc);
      if (length <= kStepBits) {
        std::fill_n(&steps_[code >> (kLongestCode - kStepBits)], 1U << (kStepBits - length),
                    symbols_[symbol]);
      }
      code += 1U << (kLongestCode - length);
    }
    end_codes_[length] = code;
    end_symbols_[length] = symbol;
  }
  if (is_dc) return;
  for (uint32_t width = 1; width <= kLeapBits; ++width) fill_leaps(width);
  std::replace(leaps_.begin() + kLeaps, leaps_.end(), uint16_t{0},
               uint16_t{kLastCoefficient << 6U});
}

void HuffmanTable::fill_leaps(uint32_t width) {
  uint16_t* out = &leaps_[1U << width];
  for (uint32_t length = 1; length <= width; ++length) {
    const uint32_t count = 1U << (width - length);
    for (uint32_t symbol = end_symbols_[length - 1]; symbol < end_symbols_[length]; ++symbol) {
      const auto first = static_cast<uint16_t>(symbols_[symbol]);
      if (bits_of(first) >= width || coefficients_of(first) == kEndOfBlock) {
        out = std::fill_n(out, count, first);
        continue;
      }
      const uint32_t rest = 1U << (width - bits_of(first));
      for (uint32_t done = 0; done < count; done += rest) {
        out = std::transform(&leaps_[rest], &leaps_[2 * rest], out, [first](uint16_t others) {
          return static_cast<uint16_t>(first + others);
        });
      }
    }
  }
}

Step HuffmanTable::long_step(uint64_t bits) const {
  const auto code = static_cast<uint32_t>(bits >> (64 - kLongestCode));
  for (uint32_t length = kStepBits + 1; length <= kLongestCode; ++length) {
    if (code < end_codes_[length])
      return symbols_[end_symbols_[length - 1] +
                      ((code - end_codes_[length - 1]) >> (kLongestCode - length))];
  }
  throw Error(Code::kInvalid, "the JPEG's pixel data holds a code that its tables lack");
}

}  // namespace headrace::media::image
