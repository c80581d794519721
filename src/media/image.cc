#include "media/image.h"

#include <algorithm>

#include "media/image/resample.h"

namespace headrace::media {
namespace {

using Open = std::unique_ptr<image::Picture> (*)(std::string_view);

Open opener_of(std::string_view start) {
  if (start.starts_with("\xFF\xD8\xFF")) return image::open_jpeg;
  if (start.starts_with("\x89PNG\r\n\x1A\n")) return image::open_png;
  if (start.size() >= 12 && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP")
    return image::open_webp;
  return nullptr;
}

void check_size(const Size& size) {
  if (std::max(size.height, size.width) <= kLongestSide && size.pixels() <= kMostImagePixels)
    return;
  throw Error(Code::kInvalid,
              "it is {} pixels wide and {} high, and the limits are {} a side and {} in all",
              size.width, size.height, kLongestSide, kMostImagePixels);
}

std::unique_ptr<image::Picture> open_picture(std::string_view bytes) {
  const Open open = opener_of(bytes);
  if (open == nullptr) throw Error(Code::kInvalid, "it is not a JPEG, PNG or WebP image");
  std::unique_ptr<image::Picture> picture = open(bytes);
  check_size(picture->size());
  return picture;
}

Size upright_size(const image::Picture& picture) {
  const Size size = picture.size();
  return picture.orientation().is_transposed ? Size{size.width, size.height} : size;
}

}  // namespace

bool is_image(std::string_view start) { return opener_of(start) != nullptr; }

Probe probe_image(std::string_view bytes) {
  const std::unique_ptr<image::Picture> picture = open_picture(bytes);
  return {.format = std::string(picture->format()), .facts = {.size = upright_size(*picture)}};
}

void decode_image(std::string_view bytes, const View& view, std::span<char> out) {
  const std::unique_ptr<image::Picture> picture = open_picture(bytes);
  if (const Size size = upright_size(*picture); size != view.source) {
    throw Error(Code::kInvalid, "it is {} pixels wide and {} high, and not {} and {} as expected",
                size.width, size.height, view.source.width, view.source.height);
  }
  image::resample(*picture, view, out);
}

const std::string& image_decoder_id() {
  // On damaged data libjpeg-turbo's arithmetic overflows, and not alike in each instruction set.
#ifdef __x86_64__
  constexpr std::string_view kProcessor = "x86-64";
#elif defined(__aarch64__)
  constexpr std::string_view kProcessor = "arm64";
#else
  constexpr std::string_view kProcessor = "portable";
#endif
  static const std::string id =
      fmt::format("transform {}, {}, {}, {}, {}", kTransformVersion, image::jpeg_library(),
                  image::png_library(), image::webp_library(), kProcessor);
  return id;
}

}  // namespace headrace::media
