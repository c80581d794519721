#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cerrno>

#include "base/interrupt.h"
#include "media/image/picture.h"

namespace headrace::media::image {
namespace {

constexpr size_t kBytesBetweenChecks = 64 * kKiB;
// Colour is interpolated from neighbours, which the library lacks at the edges of a crop.
constexpr uint32_t kCropMargin = 2;
constexpr uint8_t kWhite = 255;

// The library reports some failed allocations as bad data. `errno` was cleared before the call.
[[noreturn]] void fail(std::string_view cause) {
  if (errno == ENOMEM) throw std::bad_alloc();
  throw Error(Code::kInvalid, "the WebP is {}", cause);
}

// What `wanted` needs of a frame that covers `covered`, on one axis. It starts at an even pixel.
Interval crop_for(Interval wanted, Interval covered) {
  const uint64_t begin = std::max(wanted.begin, covered.begin + kCropMargin) - kCropMargin;
  const uint64_t end = std::min(wanted.end + kCropMargin, covered.end);
  if (begin >= end) return {};
  return {begin - ((begin - covered.begin) % 2), end};
}

Interval interval_of(int begin, int size) {
  return {static_cast<uint64_t>(begin), static_cast<uint64_t>(begin) + static_cast<uint64_t>(size)};
}

// An animation's first frame may cover only a part of the canvas. The rest is transparent, even
// in a file that says it has no alpha.
class Webp final : public Picture {
 public:
  explicit Webp(std::string_view bytes) {
    if (uint64_t{load<uint32_t>(bytes.data() + 4)} + 8 > bytes.size())
      throw Error(Code::kInvalid, "the WebP is truncated");
    const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
    errno = 0;
    const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                        WebPDemuxDelete);
    // What the iterators point to is in `bytes`.
    if (!file || WebPDemuxGetFrame(file.get(), 1, &frame_) == 0) fail("damaged in its header");
    size_ = {WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
             WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH)};
    WebPChunkIterator exif{};
    if (WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif) != 0)
      orientation_ =
          read_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }

  std::string_view format() const override { return "webp"; }
  Size size() const override { return size_; }
  Orientation orientation() const override { return orientation_; }

  RowShape start(const Box& box, uint32_t /*reduction*/) override {
    next_row_ = box.top;
    wanted_ = {box.left, box.left + box.size.width};
    rows_ =
        crop_for({box.top, box.top + box.size.height}, interval_of(frame_.y_offset, frame_.height));
    columns_ = crop_for(wanted_, interval_of(frame_.x_offset, frame_.width));
    if (rows_.size() > 0 && columns_.size() > 0) {
      // The library gets alpha wrong if it skips the rows from which it is predicted.
      if (frame_.has_alpha != 0) rows_.begin = static_cast<uint64_t>(frame_.y_offset);
      decode_crop();
    }
    return {wanted_.size() * kPixelBytes, 0};
  }

  void read_row(uint8_t* row) override {
    const uint64_t number = next_row_++;
    std::fill_n(row, wanted_.size() * kPixelBytes, kWhite);
    const uint64_t begin = std::max(wanted_.begin, columns_.begin);
    const uint64_t end = std::min(wanted_.end, columns_.end);
    if (!pixels_ || !rows_.contains(number) || begin >= end) return;
    const uint8_t* from =
        pixels_.get() +
        ((((number - rows_.begin) * columns_.size()) + begin - columns_.begin) * channels());
    uint8_t* to = row + ((begin - wanted_.begin) * kPixelBytes);
    if (frame_.has_alpha != 0) {
      lay_over_white(from, end - begin, to);
    } else {
      std::copy_n(from, (end - begin) * kPixelBytes, to);
    }
  }

 private:
  size_t channels() const { return frame_.has_alpha != 0 ? 4 : kPixelBytes; }

  void decode_crop() {
    WebPDecoderConfig config{};
    WebPInitDecoderConfig(&config);
    config.options.use_cropping = 1;
    config.options.crop_top = static_cast<int>(rows_.begin) - frame_.y_offset;
    config.options.crop_left = static_cast<int>(columns_.begin) - frame_.x_offset;
    config.options.crop_height = static_cast<int>(rows_.size());
    config.options.crop_width = static_cast<int>(columns_.size());
    const size_t stride = columns_.size() * channels();
    config.output.colorspace = frame_.has_alpha != 0 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    pixels_ = take_scratch(rows_.size() * stride);
    config.output.u.RGBA = {pixels_.get(), static_cast<int>(stride), rows_.size() * stride};

    const std::unique_ptr<WebPIDecoder, decltype(&WebPIDelete)> decoder(
        WebPIDecode(nullptr, 0, &config), WebPIDelete);
    if (!decoder) throw std::bad_alloc();
    const WebPData& data = frame_.fragment;
    VP8StatusCode status = VP8_STATUS_SUSPENDED;
    for (size_t given = 0; status == VP8_STATUS_SUSPENDED && given < data.size;) {
      check_interrupt();
      given = std::min(given + kBytesBetweenChecks, data.size);
      errno = 0;
      status = WebPIUpdate(decoder.get(), data.bytes, given);
    }
    if (status != VP8_STATUS_OK) fail("damaged in its pixels");
  }

  Size size_;
  Orientation orientation_;
  WebPIterator frame_{};
  // These are on the canvas.
  uint64_t next_row_ = 0;
  Interval wanted_;
  Interval rows_;
  Interval columns_;
  Scratch pixels_;  // Of `rows_` and `columns_`.
};

}  // namespace

std::unique_ptr<Picture> open_webp(std::string_view bytes) { return std::make_unique<Webp>(bytes); }

std::string webp_library() {
  const int version = WebPGetDecoderVersion();
  return fmt::format("libwebp {}.{}.{}", version >> 16, (version >> 8) & 255, version & 255);
}

}  // namespace headrace::media::image
