#include "media/views.h"

#include <algorithm>

#include "base/random.h"

namespace headrace::media {
namespace {

constexpr uint64_t kCropAttempts = 10;
constexpr unsigned kRatioBits = 12;

uint64_t root_of(uint64_t value) {
  if (value == 0) return 0;
  uint64_t root = uint64_t{1} << ((std::bit_width(value) + 1) / 2);
  for (uint64_t next = (root + (value / root)) / 2; next < root; next = (root + (value / root)) / 2)
    root = next;
  return root;
}

uint32_t rounded(Uint128 value, Uint128 divisor) {
  return static_cast<uint32_t>(
      std::clamp<Uint128>((value + (divisor / 2)) / divisor, 1, 1U << 30U));
}

// Its logarithm is uniform.
uint64_t draw_ratio(const std::array<uint64_t, 2>& range, uint64_t random) {
  uint64_t ratio = range[0];
  uint64_t factor = range[1] * kUnit / range[0];
  for (unsigned bit = 0; bit < kRatioBits; ++bit, random >>= 1U) {
    factor = root_of(factor * kUnit);
    if ((random & 1U) != 0) ratio = ratio * factor / kUnit;
  }
  return ratio;
}

Box centered(Size inner, Size outer) {
  // Halves go to the even side, as in torchvision.
  const auto half = [](uint32_t spare) { return (spare / 2) + (spare % 4 == 3 ? 1 : 0); };
  return {half(outer.height - inner.height), half(outer.width - inner.width), inner};
}

Box anywhere(Size inner, Size outer, uint64_t key) {
  return {static_cast<uint32_t>(scale_to(derive(key, "top"), outer.height - inner.height + 1)),
          static_cast<uint32_t>(scale_to(derive(key, "left"), outer.width - inner.width + 1)),
          inner};
}

// Inception's crop. The rule's ratios are relative to the result's own.
Box random_region(const PictureRule& rule, Size source, Size result, uint64_t key) {
  const auto absolute = [result](uint64_t ratio) {
    return std::max<uint64_t>(ratio * result.width / result.height, 1);
  };
  for (uint64_t attempt = 0; attempt < kCropAttempts; ++attempt) {
    const uint64_t own = mix(key, attempt);
    const Uint128 area = Uint128{source.pixels()} *
                         (rule.scale[0] + scale_to(mix(own, 0), rule.scale[1] - rule.scale[0] + 1));
    const uint64_t ratio = absolute(draw_ratio(rule.ratio, mix(own, 1)));
    const Size size{rounded(root_of(saturate(area * 256 / ratio)), 16),
                    rounded(root_of(saturate(area * 256 * ratio / kUnit / kUnit)), 16)};
    if (size.height <= source.height && size.width <= source.width)
      return anywhere(size, source, own);
  }
  return centered(
      {std::min(source.height, rounded(Uint128{source.width} * kUnit, absolute(rule.ratio[0]))),
       std::min(source.width, rounded(Uint128{source.height} * absolute(rule.ratio[1]), kUnit))},
      source);
}

// The source's shape, large enough for the result.
Size covering(Size source, Size result, uint32_t shorter_side) {
  const auto by_height = [source](uint32_t height) {
    return Size{height, static_cast<uint32_t>(uint64_t{source.width} * height / source.height)};
  };
  const auto by_width = [source](uint32_t width) {
    return Size{static_cast<uint32_t>(uint64_t{source.height} * width / source.width), width};
  };
  Size size = source.height <= source.width ? by_height(shorter_side) : by_width(shorter_side);
  if (size.height < result.height) size = by_height(result.height);
  if (size.width < result.width) size = by_width(result.width);
  return {std::max(size.height, result.height), size.width};
}

}  // namespace

uint32_t aspect_of(const PictureRule& rule, Size source) {
  if (source.pixels() == 0) source = {1, 1};
  uint32_t best = 0;
  std::pair<Uint128, Uint128> least{0, 1};  // The smaller ratio over the larger.
  for (uint32_t i = 0; i < rule.sizes.size(); ++i) {
    const uint64_t one = uint64_t{rule.sizes[i].height} * source.width;
    const uint64_t other = uint64_t{rule.sizes[i].width} * source.height;
    const auto [smaller, larger] = std::minmax(one, other);
    if (smaller * least.second <= least.first * larger) continue;
    best = i;
    least = {smaller, larger};
  }
  return best;
}

Size result_size(const PictureRule& rule, Size source, uint32_t aspect) {
  if (!rule.sizes.empty()) return rule.sizes[std::min<size_t>(aspect, rule.sizes.size() - 1)];
  if (source.pixels() == 0) source = {448, 448};
  const uint32_t patch = std::max(rule.patch, 1U);
  const uint64_t most = rule.max_pixels / patch / patch;
  Size patches{rounded(source.height, patch), rounded(source.width, patch)};
  if (patches.pixels() > most) {
    patches.height = static_cast<uint32_t>(
        std::clamp<uint64_t>(root_of(most * source.height / source.width), 1, most));
    patches.width = static_cast<uint32_t>(std::clamp<uint64_t>(
        root_of(most * source.width / source.height), 1, most / patches.height));
  }
  return {std::min(patches.height, kLongestSide / patch) * patch,
          std::min(patches.width, kLongestSide / patch) * patch};
}

View choose_view(const PictureRule& rule, Size source, Size result, uint64_t key) {
  View view{.source = source,
            .region = {.size = source},
            .scaled = result,
            .window = {.size = result},
            .filter = rule.filter,
            .is_flipped = scale_to(derive(key, "flip"), kUnit) < rule.flip};
  if (rule.crop == Crop::kRandomResized) {
    view.region = random_region(rule, source, result, derive(key, "crop"));
  } else if (rule.crop != Crop::kNone) {
    view.scaled = covering(source, result, rule.resize);
    view.window = rule.crop == Crop::kCenter ? centered(result, view.scaled)
                                             : anywhere(result, view.scaled, key);
  }
  return view;
}

}  // namespace headrace::media
