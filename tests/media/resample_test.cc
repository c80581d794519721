#include "media/image/resample.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/dice.h"

namespace headrace::media::image {
namespace {

using Bytes = std::vector<uint8_t>;

// Rows come with other bytes around them, as a decoder's do.
class Bitmap final : public Picture {
 public:
  Bitmap(Size size, const Bytes& pixels) : size_(size), pixels_(&pixels) {}

  std::string_view format() const override { return "bitmap"; }
  Size size() const override { return size_; }
  Orientation orientation() const override { return {}; }
  RowShape start(const Box& box, uint32_t /*reduction*/) override {
    box_ = box;
    return {size_.width * kPixelBytes, box.left * kPixelBytes};
  }
  void read_row(uint8_t* row) override {
    ASSERT_GT(box_.size.height--, 0U);
    const size_t bytes = size_.width * kPixelBytes;
    std::copy_n(&pixels_->at(box_.top++ * bytes), bytes, row);
  }

 private:
  Size size_;
  const Bytes* pixels_;
  Box box_;
};

uint32_t roll(Dice& dice, uint32_t least, uint32_t most) {
  return static_cast<uint32_t>(dice.between(least, most));
}

Size random_size(Dice& dice) {
  return {roll(dice, 1, dice.pick({3U, 20U, 120U})), roll(dice, 1, dice.pick({3U, 20U, 120U}))};
}

Box random_box(Dice& dice, const Size& inside) {
  if (dice.one_in(3)) return {0, 0, inside};
  const Size size{roll(dice, 1, inside.height), roll(dice, 1, inside.width)};
  return {roll(dice, 0, inside.height - size.height), roll(dice, 0, inside.width - size.width),
          size};
}

View random_view(Dice& dice) {
  View view{.source = random_size(dice)};
  view.region = random_box(dice, view.source);
  view.scaled = random_size(dice);
  if (dice.one_in(5)) view.scaled.height = view.region.size.height;
  if (dice.one_in(5)) view.scaled.width = view.region.size.width;
  view.window = random_box(dice, view.scaled);
  view.filter = dice.pick({Filter::kBilinear, Filter::kBicubic});
  view.is_flipped = dice.one_in(2);
  return view;
}

// Black and white alone make the bicubic filter overshoot most.
Bytes random_pixels(Dice& dice, const Size& size) {
  const bool is_harsh = dice.one_in(2);
  Bytes pixels(size.pixels() * kPixelBytes);
  for (uint8_t& byte : pixels)
    byte = static_cast<uint8_t>(is_harsh ? 255 * dice.between(0, 1) : dice.between(0, 255));
  return pixels;
}

Bytes resampled(const Bytes& pixels, const View& view,
                Instructions instructions = Instructions::kFastest) {
  Bitmap bitmap(view.source, pixels);
  Bytes out(view.window.size.pixels() * kPixelBytes);
  resample(bitmap, view, {reinterpret_cast<char*>(out.data()), out.size()}, instructions);
  return out;
}

double filter_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? (((((-0.5 * x) + 2.5) * x) - 4) * x) + 2 : 0;
}

Axis random_axis(Dice& dice, uint32_t most_scaled) {
  Axis axis{.source = roll(dice, 1, dice.pick({9U, 900U, kLongestSide}))};
  axis.region.begin = dice.between(0, axis.source - 1);
  axis.region.end = dice.between(axis.region.begin + 1, axis.source);
  axis.scaled = roll(dice, 1, dice.pick({2U, 300U, most_scaled}));
  axis.window.begin = dice.pick<uint64_t>({0, dice.between(0, axis.scaled - 1), axis.scaled - 1});
  axis.window.end = std::min<uint64_t>(axis.window.begin + 3, axis.scaled);
  return axis;
}

TEST(Resample, GivesTheSameBytesWithAnyInstructions) {
  for (uint64_t seed = 0; seed < seeds(1000); ++seed) {
    Dice dice(seed);
    const View view = random_view(dice);
    const Bytes pixels = random_pixels(dice, view.source);
    ASSERT_EQ(resampled(pixels, view), resampled(pixels, view, Instructions::kPortable))
        << "seed " << seed;
  }
}

TEST(Resample, GivesAWindowAndAFlipExactlyAsInTheWhole) {
  for (uint64_t seed = 0; seed < seeds(500); ++seed) {
    Dice dice(seed);
    const View view = random_view(dice);
    const Bytes pixels = random_pixels(dice, view.source);
    const Bytes whole = resampled(
        pixels, {view.source, view.region, view.scaled, {0, 0, view.scaled}, view.filter});
    const auto& [top, left, size] = view.window;
    Bytes expected;
    for (size_t y = 0; y < size.height; ++y) {
      for (size_t x = 0; x < size.width; ++x) {
        const size_t column = left + (view.is_flipped ? size.width - 1 - x : x);
        std::copy_n(&whole[(((top + y) * view.scaled.width) + column) * kPixelBytes], kPixelBytes,
                    std::back_inserter(expected));
      }
    }
    ASSERT_EQ(resampled(pixels, view), expected) << "seed " << seed;
  }
}

TEST(Taps, FollowTheFilterAtAnyScale) {
  for (uint64_t seed = 0; seed < seeds(400); ++seed) {
    Dice dice(seed);
    const Axis axis = random_axis(dice, 1U << 30U);
    const Filter filter = dice.pick({Filter::kBilinear, Filter::kBicubic});
    const Taps taps = make_taps(axis, filter, 1);
    const Taps::Run& run = taps.runs.front();
    ASSERT_TRUE(axis.region.begin <= taps.span.begin && taps.span.end <= axis.region.end)
        << "seed " << seed;

    const double scale = static_cast<double>(axis.region.size()) / axis.scaled;
    const double centre = (static_cast<double>(axis.window.begin) + 0.5) * scale;
    std::vector<double> sums(axis.region.size());
    double sum = 0;
    for (size_t x = 0; x < sums.size(); ++x)
      sums[x] = sum +=
          filter_at(filter, (static_cast<double>(x) + 0.5 - centre) / std::max(scale, 1.0));
    int given = 0;
    for (size_t tap = 0; tap < run.count; ++tap) {
      given += taps.weights[run.offset + tap];
      const size_t x = taps.span.begin + run.first + tap - axis.region.begin;
      ASSERT_NEAR(given, sums[x] / sum * (1 << kWeightBits), 3) << "seed " << seed;
    }
    ASSERT_EQ(given, 1 << kWeightBits) << "seed " << seed;
  }
}

TEST(Taps, OfAReducedSourceStayInsideItAndKeepAFlatColour) {
  for (uint64_t seed = 0; seed < seeds(400); ++seed) {
    Dice dice(seed);
    const Axis axis = random_axis(dice, 300);
    const uint32_t reduction = dice.pick({2U, 4U, 8U});
    const Taps taps = make_taps(axis, dice.pick({Filter::kBilinear, Filter::kBicubic}), reduction);
    ASSERT_LE(taps.span.end, divide_up(axis.source, reduction)) << "seed " << seed;
    for (const Taps::Run& run : taps.runs) {
      const auto weights = std::span(taps.weights).subspan(run.offset, run.count);
      ASSERT_EQ(std::accumulate(weights.begin(), weights.end(), 0), 1 << kWeightBits)
          << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace headrace::media::image
