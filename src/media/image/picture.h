// An encoded image whose header has been read, and which gives its rows once, from the top.
#pragma once

#include <memory>

#include "media/image/exif.h"
#include "media/job.h"

namespace headrace::media::image {

inline constexpr size_t kPixelBytes = 3;

// Of the memory that a row is read into.
struct RowShape {
  size_t bytes = 0;
  size_t offset = 0;  // Of the first pixel that was asked for. The others follow, in RGB.
};

// All is as it is stored, not upright. The encoded bytes must outlive it.
class Picture {
 public:
  Picture() = default;
  virtual ~Picture() = default;
  Picture(const Picture&) = delete;
  Picture& operator=(const Picture&) = delete;

  virtual std::string_view format() const = 0;
  virtual Size size() const = 0;
  virtual Orientation orientation() const = 0;
  // It can give the mean of each square of pixels whose side is a power of two up to this.
  virtual uint32_t most_reduction() const { return 1; }

  // `box` is in reduced pixels. Nothing that grows with the picture is allocated before this.
  virtual RowShape start(const Box& box, uint32_t reduction) = 0;
  virtual void read_row(uint8_t* row) = 0;
};

std::unique_ptr<Picture> open_jpeg(std::string_view bytes);
std::unique_ptr<Picture> open_png(std::string_view bytes);
std::unique_ptr<Picture> open_webp(std::string_view bytes);

std::string jpeg_library();
std::string png_library();
std::string webp_library();

// Uninitialized. A thread keeps up to 32 MiB of it for its next images.
using Scratch = std::shared_ptr<uint8_t>;
Scratch take_scratch(size_t bytes);

// These turn pixels of four bytes into RGB. `rgb` may be the same memory.
void lay_over_white(const uint8_t* rgba, size_t pixels, uint8_t* rgb);
void print_inks(const uint8_t* inverted_cmyk, size_t pixels, uint8_t* rgb);

}  // namespace headrace::media::image
