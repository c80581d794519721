// A JPEG's Huffman codes, laid out so that one look-up steps over a code and the value after it.
#pragma once

#include <array>

#include "base/integers.h"
#include "media/image/libjpeg.h"

namespace headrace::media::image {

// Its low six bits count the bits that it takes from the stream, and the next ten the coefficients
// that it passes. Its high half is a mask for the value, which is the last of the bits taken.
using Step = uint32_t;

inline constexpr uint32_t kEndOfBlock = 512;  // Among the coefficients passed.
inline constexpr uint32_t kLastCoefficient = 63;

constexpr uint32_t bits_of(Step step) { return step & 63U; }
constexpr uint32_t coefficients_of(Step step) { return static_cast<uint16_t>(step) >> 6U; }

// Its `bits` are the stream's next 16 or more, from the highest down.
class HuffmanTable {
 public:
  // The library has checked `codes`.
  HuffmanTable(const JHUFF_TBL& codes, bool is_dc);

  // Throws if no code fits.
  Step step(uint64_t bits) const {
    const Step found = steps_[bits >> (64 - kStepBits)];
    return found != 0 ? found : long_step(bits);
  }

  // The sum of several steps, up to an end of block, without their values. Where the first code is
  // too long it passes `kLastCoefficient`, and so is never taken. Not for a DC table.
  Step leap(uint64_t bits) const { return leaps_[kLeaps + (bits >> (64 - kLeapBits))]; }

 private:
  static constexpr uint32_t kStepBits = 10;
  static constexpr uint32_t kLeapBits = 11;
  static constexpr uint32_t kLeaps = 1U << kLeapBits;
  static constexpr uint32_t kLongestCode = 16;

  [[gnu::cold]] Step long_step(uint64_t bits) const;
  void fill_leaps(uint32_t width);

  // Codes of one length are consecutive, and follow the shorter ones.
  std::array<uint32_t, kLongestCode + 1> end_codes_{};  // For each length, padded to the longest.
  std::array<uint32_t, kLongestCode + 1> end_symbols_{};
  std::array<Step, 256> symbols_{};
  std::array<Step, 1U << kStepBits> steps_{};
  // Those that look `width` bits ahead start at 1 << width. The narrow ones make the wide ones.
  std::array<uint16_t, 2 * kLeaps> leaps_{};
};

}  // namespace headrace::media::image
