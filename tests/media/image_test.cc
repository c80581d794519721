#include "media/image.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "base/interrupt.h"

namespace headrace::media {
namespace {

TEST(Image, IsInterruptedAtAnyCheckAndDecodesAlikeAfterwards) {
  for (const char* name : {"baseline.jpg", "progressive.jpg", "interlaced.png", "lossy.webp"}) {
    std::ifstream file(std::filesystem::path(HEADRACE_GOLDEN) / "images" / name, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const Size size = probe_image(bytes).facts.size;
    const View view{size, {0, 0, size}, {200, 200}, {0, 0, {200, 200}}};
    const auto decoded = [&](int checks_allowed) {
      const Interruptible counting([&] {
        if (checks_allowed-- == 0) throw std::out_of_range("stop");
      });
      std::string out(view.window.size.pixels() * 3, '\0');
      decode_image(bytes, view, out);
      return out;
    };

    const std::string expected = decoded(-1);
    int stops = 0;
    for (std::string out; out.empty();) {
      try {
        out = decoded(stops);
        EXPECT_EQ(out, expected) << name;
      } catch (const std::out_of_range&) {
        ++stops;
      }
    }
    EXPECT_GT(stops, 4) << name;  // The resampler alone checks four times.
  }
}

TEST(Image, DecoderIdNamesTheLibraries) {
  for (const char* part : {"transform 1,", "libjpeg-turbo ", "libpng 1.", "libwebp 1."})
    EXPECT_NE(image_decoder_id().find(part), std::string::npos) << image_decoder_id();
}

}  // namespace
}  // namespace headrace::media
