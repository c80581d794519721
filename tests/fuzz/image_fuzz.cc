// Any JPEG, PNG or WebP, and a view that its checksum picks. A result may not depend on what the
// memory held before.

#include "base/checksum.h"
#include "base/random.h"
#include "fuzz.h"
#include "media/image.h"

namespace headrace {
namespace {

constexpr uint64_t kMostPixels = 1U << 20U;

media::View pick_view(const media::Size& source, uint64_t seed) {
  auto below = [seed, rolls = uint64_t{0}](uint32_t end) mutable {
    return static_cast<uint32_t>(scale_to(mix(seed, ++rolls), end));
  };
  const auto box_in = [&](const media::Size& picture) {
    const media::Size size{1 + below(picture.height), 1 + below(picture.width)};
    return media::Box{below(picture.height - size.height + 1),
                      below(picture.width - size.width + 1), size};
  };
  media::View view{.source = source, .region = box_in(source)};
  const uint32_t longest = 1U << below(7);
  view.scaled = {1 + below(longest), 1 + below(longest)};
  view.window = box_in(view.scaled);
  view.filter = below(2) == 0 ? media::Filter::kBilinear : media::Filter::kBicubic;
  view.is_flipped = below(2) == 0;
  return view;
}

}  // namespace

void fuzz(std::string_view input) {
  const media::Size size = media::probe_image(input).facts.size;
  require(size.pixels() > 0 && size.pixels() <= media::kMostImagePixels);
  if (size.pixels() > kMostPixels) return;
  const media::View view = pick_view(size, crc32c(input));
  std::vector<char> first(view.window.size.pixels() * 3, 0);
  std::vector<char> second(first.size(), 1);
  media::decode_image(input, view, first);
  media::decode_image(input, view, second);
  require(first == second);
}

}  // namespace headrace
