#include "media/ffmpeg/convert.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/vectorized.h"

namespace headrace::media::ffmpeg {
namespace {

// Results are made a band of rows at a time. The band is kept by columns, so that the pass across
// is as plain a sum of vectors as the pass down.
constexpr size_t kBandRows = 8;
using Column =
    int32_t __attribute__((vector_size(kBandRows * sizeof(int32_t)), aligned(4), may_alias));
using ShortColumn =
    int16_t __attribute__((vector_size(kBandRows * sizeof(int16_t)), aligned(2), may_alias));

// Unsigned sums may wrap, where damage has left a sample more bits than it should have.
template <typename Sample>
void sum_rows(const uint8_t* first, ptrdiff_t stride, std::span<const int16_t> weights,
              size_t count, uint32_t rounding, uint32_t* __restrict sums) {
  std::fill_n(sums, count, rounding);
  for (size_t tap = 0; tap < weights.size(); tap += 2) {
    const bool is_pair = tap + 1 < weights.size();
    const auto* upper =
        reinterpret_cast<const Sample*>(first + (static_cast<ptrdiff_t>(tap) * stride));
    const auto* lower = is_pair ? upper + (stride / ptrdiff_t{sizeof(Sample)}) : upper;
    const int16_t upper_weight = weights[tap];
    const int16_t lower_weight = is_pair ? weights[tap + 1] : int16_t{0};
    for (size_t x = 0; x < count; ++x)
      sums[x] += static_cast<uint32_t>(upper[x] * upper_weight) +
                 static_cast<uint32_t>(lower[x] * lower_weight);
  }
}

void resize_down(const Plane& plane, const Taps& taps, const Interval& rows,
                 const Interval& columns, int32_t* sums, int16_t* __restrict band) {
  static_assert(Taps::kBits == ColourMatrix::kSampleBits);
  const size_t count = columns.size();
  for (size_t row = 0; row < rows.size(); ++row) {
    const uint8_t* first = plane.data + (taps.first(rows.begin + row) * plane.stride);
    const std::span<const int16_t> weights = taps.weights(rows.begin + row);
    auto* out = reinterpret_cast<uint32_t*>(sums + (row * count));
    const uint32_t half = 1U << (plane.bits - 1);
    if (plane.bits > 8) {
      sum_rows<uint16_t>(first + (2 * columns.begin), plane.stride, weights, count, half, out);
    } else {
      sum_rows<uint8_t>(first + columns.begin, plane.stride, weights, count, half, out);
    }
  }
  const int bits = plane.bits;
  for (size_t x = 0; x < count; ++x) {
    for (size_t row = 0; row < kBandRows; ++row)
      band[(x * kBandRows) + row] = static_cast<int16_t>(sums[(row * count) + x] >> bits);
  }
}

void resize_across(const ShortColumn* band, const Taps& taps, int32_t zero, Column* out) {
  for (size_t result = 0; result < taps.size(); ++result) {
    const ShortColumn* column = band + (taps.first(result) - taps.used().begin);
    Column sum = Column{} + (1 << (Taps::kBits - 1));
    for (const int32_t weight : taps.weights(result))
      sum += __builtin_convertvector(*column++, Column) * weight;
    sum >>= Taps::kBits;
    sum = sum < 0 ? 0 : sum;
    out[result] =
        (sum > (1 << ColourMatrix::kSampleBits) ? 1 << ColourMatrix::kSampleBits : sum) - zero;
  }
}

struct Target {
  char* first;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
  size_t rows;
  size_t columns;
};

void write_rgb(const Column* resized, ColourMatrix matrix, Target target) {
  for (size_t x = 0; x < target.columns; ++x) {
    Column packed{};
    for (size_t colour = 0; colour < 3; ++colour) {
      Column sum = Column{} + (1 << (ColourMatrix::kFractionBits - 1));
      for (size_t component = 0; component < 3; ++component)
        sum += resized[(component * target.columns) + x] * matrix.gains[colour][component];
      sum >>= ColourMatrix::kFractionBits;
      sum = sum < 0 ? 0 : sum;
      packed |= (sum > 255 ? 255 : sum) << (8 * colour);
    }
    char* out = target.first + (static_cast<ptrdiff_t>(x) * target.column_step);
    for (size_t row = 0; row < target.rows; ++row) {
      const int32_t pixel = packed[row];
      std::memcpy(out + (static_cast<ptrdiff_t>(row) * target.row_step), &pixel, 3);
    }
  }
}

}  // namespace

Converter::Converter(const View& view, const Orientation& orientation) : filter_(view.filter) {
  const auto stretch = [](uint64_t start, uint64_t length) {
    return Interval{start, start + length};
  };
  down_.axis = {view.source.height, stretch(view.region.top, view.region.size.height),
                view.scaled.height, stretch(view.window.top, view.window.size.height),
                orientation.mirrors_rows};
  across_.axis = {view.source.width, stretch(view.region.left, view.region.size.width),
                  view.scaled.width, stretch(view.window.left, view.window.size.width),
                  orientation.mirrors_columns};
  down_.out_step = ptrdiff_t{3} * view.window.size.width;
  across_.out_step = view.is_flipped ? -3 : 3;
  out_start_ = view.is_flipped ? down_.out_step - 3 : 0;
  if (orientation.is_transposed) std::swap(down_, across_);
}

void Converter::prepare(const AVFrame& frame) {
  const auto fit = [this](Direction& direction, int pixels, uint32_t shift, bool is_cosited) {
    const auto length = static_cast<uint32_t>(pixels);
    const std::array<Sampling, 2> samplings = {{{length}, {length, shift, is_cosited}}};
    if (samplings == direction.samplings) return;
    for (size_t kind = 0; kind < 2; ++kind)
      direction.taps[kind] = Taps(direction.axis, samplings[kind], filter_);
    direction.samplings = samplings;
  };
  const AVPixFmtDescriptor& layout = layout_of(frame);
  const AVChromaLocation site = frame.chroma_location;
  fit(down_, frame.height, layout.log2_chroma_h,
      site == AVCHROMA_LOC_TOPLEFT || site == AVCHROMA_LOC_TOP);
  fit(across_, frame.width, layout.log2_chroma_w,
      site == AVCHROMA_LOC_LEFT || site == AVCHROMA_LOC_TOPLEFT || site == AVCHROMA_LOC_BOTTOMLEFT);
  const size_t widest = std::max(across_.taps[0].used().size(), across_.taps[1].used().size());
  sums_.resize(widest * kBandRows);
  band_.resize(widest * kBandRows);
  resized_.resize(3 * across_.axis.window.size() * kBandRows);
}

void Converter::convert(const AVFrame& frame, std::span<char> out) {
  prepare(frame);
  const std::vector<Plane> planes = planes_of(frame, unpacked_);
  const ColourMatrix matrix = matrix_of(frame, planes);
  const size_t height = down_.axis.window.size();
  const size_t width = across_.axis.window.size();
  auto* resized = reinterpret_cast<Column*>(resized_.data());
  for (size_t top = 0; top < height; top += kBandRows) {
    if (top % 256 == 0) check_interrupt();
    const Interval rows{top, std::min(top + kBandRows, height)};
    vectorized([&] {
      for (size_t component = 0; component < planes.size(); ++component) {
        const size_t kind = std::min<size_t>(component, 1);
        const Taps& across = across_.taps[kind];
        resize_down(planes[component], down_.taps[kind], rows, across.used(), sums_.data(),
                    band_.data());
        resize_across(reinterpret_cast<const ShortColumn*>(band_.data()), across,
                      matrix.zeros[component], resized + (component * width));
      }
      char* first = out.data() + out_start_ + (static_cast<ptrdiff_t>(top) * down_.out_step);
      write_rgb(resized, matrix, {first, down_.out_step, across_.out_step, rows.size(), width});
    });
  }
}

}  // namespace headrace::media::ffmpeg
