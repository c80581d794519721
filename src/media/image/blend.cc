#include "media/image/blend.h"

#include <algorithm>
#include <array>

#include "media/image/picture.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace headrace::media::image {
namespace {

constexpr int32_t kHalf = 1 << (kWeightBits - 1);
constexpr size_t kStepTaps = 4;

uint8_t byte_of(int32_t sum) {
  return static_cast<uint8_t>(std::clamp((sum + kHalf) >> kWeightBits, 0, 255));
}

void blend_rows_portably(std::span<const uint8_t* const> rows, const int16_t* weights, size_t bytes,
                         uint8_t* out) {
  for (size_t at = 0; at < bytes; at += kRowSlackBytes) {
    std::array<int32_t, kRowSlackBytes> sums{};
    for (size_t tap = 0; tap < rows.size(); ++tap) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weights[tap] * rows[tap][at + i];
    }
    std::ranges::transform(sums, out + at, byte_of);
  }
}

void blend_columns_portably(const Taps& taps, const uint8_t* row, uint8_t* out) {
  for (const Taps::Run& run : taps.runs) {
    std::array<int32_t, kPixelBytes> sums{};
    const uint8_t* from = row + (run.first * kPixelBytes);
    for (const int16_t weight : std::span(taps.weights).subspan(run.offset, run.count)) {
      for (int32_t& sum : sums) sum += weight * *from++;
    }
    out = std::ranges::transform(sums, out, byte_of).out;
  }
}

#ifdef __x86_64__

constexpr size_t kGroupPixels = 8;
// Within a step. A pixel's weights are half a vector before those of its partner in `add_step`.
constexpr std::array<size_t, kGroupPixels> kWeightPlaces = {0, 1, 4, 5, 2, 3, 6, 7};

bool uses_avx2(Instructions instructions) {
  return instructions == Instructions::kFastest && __builtin_cpu_supports("avx2");
}

[[gnu::target("avx2")]] __m256i load_vector(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// Each pair of 16-bit values, times its pair of weights.
[[gnu::target("avx2")]] __m256i add_products(__m256i sums, __m256i values, __m256i weights) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(values, weights));
}

[[gnu::target("avx2")]] __m256i bytes_of(__m256i a, __m256i b, __m256i c, __m256i d) {
  return _mm256_packus_epi16(
      _mm256_packs_epi32(_mm256_srai_epi32(a, kWeightBits), _mm256_srai_epi32(b, kWeightBits)),
      _mm256_packs_epi32(_mm256_srai_epi32(c, kWeightBits), _mm256_srai_epi32(d, kWeightBits)));
}

[[gnu::target("avx2")]] void blend_rows_with_avx2(std::span<const uint8_t* const> rows,
                                                  const int16_t* weights, size_t bytes,
                                                  uint8_t* out) {
  const __m256i zero = _mm256_setzero_si256();
  for (size_t at = 0; at < bytes; at += sizeof(__m256i)) {
    __m256i a = _mm256_set1_epi32(kHalf);
    __m256i b = a;
    __m256i c = a;
    __m256i d = a;
    for (size_t tap = 0; tap < rows.size(); tap += 2) {
      const bool is_pair = tap + 1 < rows.size();
      const __m256i upper = load_vector(rows[tap] + at);
      const __m256i lower = is_pair ? load_vector(rows[tap + 1] + at) : zero;
      const __m256i pair =
          is_pair ? _mm256_set1_epi32(load<int32_t>(reinterpret_cast<const char*>(weights + tap)))
                  : _mm256_set1_epi16(weights[tap]);
      const __m256i low = _mm256_unpacklo_epi8(upper, lower);
      const __m256i high = _mm256_unpackhi_epi8(upper, lower);
      a = add_products(a, _mm256_unpacklo_epi8(low, zero), pair);
      b = add_products(b, _mm256_unpackhi_epi8(low, zero), pair);
      c = add_products(c, _mm256_unpacklo_epi8(high, zero), pair);
      d = add_products(d, _mm256_unpackhi_epi8(high, zero), pair);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + at), bytes_of(a, b, c, d));
  }
}

// Four taps of two pixels that are four apart in their group, one in each half of the vector.
[[gnu::target("avx2")]] __m256i add_step(__m256i sums, const uint8_t* row, const uint32_t* offsets,
                                         const int16_t* weights) {
  const __m256i first_two = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
  const __m256i last_two = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
  const __m256i pixels = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row + offsets[4]),
                                             reinterpret_cast<const __m128i*>(row + offsets[0]));
  const __m256i four = load_vector(weights);
  sums =
      add_products(sums, _mm256_shuffle_epi8(pixels, first_two), _mm256_shuffle_epi32(four, 0x00));
  return add_products(sums, _mm256_shuffle_epi8(pixels, last_two),
                      _mm256_shuffle_epi32(four, 0x55));
}

[[gnu::target("avx2")]] void blend_columns_with_avx2(std::span<const uint32_t> offsets,
                                                     size_t steps, const int16_t* weights,
                                                     const uint8_t* row, uint8_t* out) {
  const __m256i without_gaps = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
  const __m256i joined = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
  for (size_t pixel = 0; pixel < offsets.size(); pixel += kGroupPixels) {
    __m256i a = _mm256_set1_epi32(kHalf);
    __m256i b = a;
    __m256i c = a;
    __m256i d = a;
    for (size_t step = 0; step < steps; ++step, weights += kGroupPixels * kStepTaps) {
      const uint8_t* from = row + (step * kStepTaps * kPixelBytes);
      a = add_step(a, from, &offsets[pixel], weights);
      b = add_step(b, from, &offsets[pixel + 1], weights + kStepTaps);
      c = add_step(c, from, &offsets[pixel + 2], weights + (4 * kStepTaps));
      d = add_step(d, from, &offsets[pixel + 3], weights + (5 * kStepTaps));
    }
    const __m256i halves = _mm256_shuffle_epi8(bytes_of(a, b, c, d), without_gaps);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + (pixel * kPixelBytes)),
                        _mm256_permutevar8x32_epi32(halves, joined));
  }
}

#endif

}  // namespace

void blend_rows(std::span<const uint8_t* const> rows, const int16_t* weights, size_t bytes,
                uint8_t* out, [[maybe_unused]] Instructions instructions) {
#ifdef __x86_64__
  if (uses_avx2(instructions)) {
    blend_rows_with_avx2(rows, weights, bytes, out);
    return;
  }
#endif
  blend_rows_portably(rows, weights, bytes, out);
}

ColumnBlender::ColumnBlender(const Taps& taps, [[maybe_unused]] Instructions instructions)
    : taps_(&taps) {
#ifdef __x86_64__
  if (!uses_avx2(instructions)) return;
  steps_ = divide_up(std::ranges::max(taps.runs, {}, &Taps::Run::count).count, kStepTaps);
  offsets_.resize(divide_up(taps.runs.size(), kGroupPixels) * kGroupPixels);
  // By group, step, pixel and tap. The last load reaches into one more step.
  weights_.resize(((offsets_.size() * steps_) + kGroupPixels) * kStepTaps);
  for (size_t pixel = 0; pixel < taps.runs.size(); ++pixel) {
    const Taps::Run& run = taps.runs[pixel];
    offsets_[pixel] = static_cast<uint32_t>(run.first * kPixelBytes);
    for (size_t tap = 0; tap < run.count; ++tap) {
      const size_t step = (pixel / kGroupPixels * steps_) + (tap / kStepTaps);
      const size_t place = (step * kGroupPixels) + kWeightPlaces[pixel % kGroupPixels];
      weights_[(place * kStepTaps) + (tap % kStepTaps)] = taps.weights[run.offset + tap];
    }
  }
#endif
}

size_t ColumnBlender::bytes_read() const {
  return ((taps_->span.size() + (steps_ * kStepTaps)) * kPixelBytes) + kRowSlackBytes;
}

void ColumnBlender::blend(const uint8_t* row, uint8_t* out) const {
#ifdef __x86_64__
  if (steps_ > 0) {
    blend_columns_with_avx2(offsets_, steps_, weights_.data(), row, out);
    return;
  }
#endif
  blend_columns_portably(*taps_, row, out);
}

}  // namespace headrace::media::image
