#include <algorithm>
#include <array>
#include <optional>

#include "base/checksum.h"
#include "base/interrupt.h"
#include "media/image/baseline_scan.h"
#include "media/image/escape.h"
#include "media/image/picture.h"

namespace headrace::media::image {
namespace {

// Each scan may visit the whole picture, for a few bytes. Encoders write about ten.
constexpr int kMostScans = 100;
constexpr size_t kBytesBetweenChecks = kMiB;
constexpr uint32_t kCallsBetweenChecks = 64;
// Colour is interpolated from neighbours, which the library lacks at the sides of a crop.
constexpr uint32_t kCropMargin = 4;
constexpr std::string_view kEndMarker = "\xFF\xD9";

Error truncated() { return {Code::kInvalid, "the JPEG is truncated"}; }

// The library would go on after these, and make up the pixels.
bool is_damage(int warning) {
  return warning != JWRN_EXTRANEOUS_DATA && warning != JWRN_JFIF_MAJOR &&
         warning != JWRN_ADOBE_XFORM && warning != JWRN_NOT_SEQUENTIAL &&
         warning != JWRN_BOGUS_PROGRESSION;
}

class Jpeg final : public Picture {
 public:
  explicit Jpeg(std::string_view bytes) : bytes_(bytes) {}
  ~Jpeg() override { jpeg_destroy_decompress(&info_); }

  void read_header() {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && is_damage(info->err->msg_code)) fail(info);
    };
    escape_.enter([&] {
      jpeg_create_decompress(&info_);
      info_.mem->max_memory_to_use = 0;  // Or JPEGMEM in the environment would set it.
      info_.src = &source_;
      info_.progress = &progress_;
      jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, read_exif);
      jpeg_read_header(&info_, TRUE);
    });
    if (info_.jpeg_color_space == JCS_UNKNOWN)
      throw Error(Code::kInvalid, "the JPEG has {} channels, not 1, 3 or 4", info_.num_components);
  }

  std::string_view format() const override { return "jpeg"; }
  Size size() const override { return {info_.image_height, info_.image_width}; }
  Orientation orientation() const override { return orientation_.value_or(Orientation{}); }
  // Inks multiply, so their means do not give the mean colour.
  uint32_t most_reduction() const override { return is_usually_sampled() && !has_inks() ? 8 : 1; }

  RowShape start(const Box& box, uint32_t reduction) override {
    // Decoding stops below the box, and would not notice.
    if (bytes_.rfind(kEndMarker) + 1 <= position()) throw truncated();
    info_.out_color_space = has_inks() ? JCS_CMYK : JCS_RGB;
    info_.scale_denom = reduction;
    info_.do_block_smoothing = FALSE;  // Its result depends on the crop.
    escape_.enter([&] { jpeg_start_decompress(&info_); });

    JDIMENSION left = 0;
    if (is_usually_sampled()) {
      left = box.left - std::min(box.left, kCropMargin);
      JDIMENSION width =
          std::min(box.left + box.size.width + kCropMargin, info_.output_width) - left;
      escape_.enter([&] { jpeg_crop_scanline(&info_, &left, &width); });
    }
    if (BaselineScan::fits(info_)) {
      scan_ = std::make_unique<BaselineScan>(info_, bytes_.substr(position()),
                                             Interval{left, left + info_.output_width});
      info_.entropy->decode_mcu = decode_unit;
    }
    if (is_usually_sampled()) escape_.enter([&] { jpeg_skip_scanlines(&info_, box.top); });
    box_ = box;
    const auto channels = static_cast<size_t>(info_.output_components);
    shape_ = {info_.output_width * channels, (box.left - left) * channels};
    return shape_;
  }

  void read_row(uint8_t* row) override {
    escape_.enter([&] {
      do {
        jpeg_read_scanlines(&info_, &row, 1);
      } while (info_.output_scanline <= box_.top);
    });
    if (has_inks()) print_inks(row + shape_.offset, box_.size.width, row + shape_.offset);
  }

 private:
  template <typename Info>
  static Jpeg& of(Info* info) {
    return *static_cast<Jpeg*>(info->client_data);
  }

  static void fail(j_common_ptr info) {
    of(info).escape_.call_back([&] {
      if (info->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
      std::array<char, JMSG_LENGTH_MAX> cause{};
      info->err->format_message(info, cause.data());
      throw Error(Code::kInvalid, "the JPEG cannot be decoded: {}", cause.data());
    });
  }

  static void watch(j_common_ptr info) {
    Jpeg& self = of(info);
    if (++self.calls_ % kCallsBetweenChecks != 0 && self.info_.input_scan_number <= kMostScans)
      return;
    self.escape_.call_back([&] {
      if (self.info_.input_scan_number > kMostScans)
        throw Error(Code::kInvalid, "the JPEG has more than {} scans, the limit", kMostScans);
      check_interrupt();
    });
  }

  static boolean decode_unit(j_decompress_ptr info, JBLOCKROW* blocks) {
    Jpeg& self = of(info);
    self.escape_.call_back([&] { self.scan_->decode_unit(blocks); });
    return TRUE;
  }

  static boolean refill(j_decompress_ptr info) {
    Jpeg& self = of(info);
    self.escape_.call_back([&] {
      check_interrupt();
      if (self.given_ >= self.bytes_.size()) throw truncated();
    });
    const std::string_view piece = self.bytes_.substr(self.given_, kBytesBetweenChecks);
    self.source_.next_input_byte = reinterpret_cast<const JOCTET*>(piece.data());
    self.source_.bytes_in_buffer = piece.size();
    self.given_ += piece.size();
    return TRUE;
  }

  static void skip(j_decompress_ptr info, long count) {
    Jpeg& self = of(info);
    const auto bytes = static_cast<size_t>(std::max(count, 0L));
    const size_t here = std::min(bytes, self.source_.bytes_in_buffer);
    self.source_.next_input_byte += here;
    self.source_.bytes_in_buffer -= here;
    self.given_ = std::min(self.given_ + bytes - here, self.bytes_.size());
  }

  static boolean read_exif(j_decompress_ptr info) {
    Jpeg& self = of(info);
    std::string_view segment = self.bytes_.substr(self.position());
    const size_t length =
        segment.size() < 2 ? 0 : __builtin_bswap16(load<uint16_t>(segment.data()));
    segment = segment.substr(0, std::max<size_t>(length, 2));
    if (!self.orientation_ && segment.size() > 2 && segment.substr(2).starts_with(kExifMark))
      self.orientation_ = read_orientation(segment.substr(2));
    skip(info, static_cast<long>(segment.size()));
    return TRUE;
  }

  size_t position() const { return given_ - source_.bytes_in_buffer; }
  bool has_inks() const { return info_.num_components == 4; }

  // Before version 3, the library reads memory that it never wrote when it crops some others.
  bool is_usually_sampled() const {
    const std::span channels(info_.comp_info, static_cast<size_t>(info_.num_components));
    return std::ranges::all_of(channels, [&](const jpeg_component_info& channel) {
      return std::max(channel.h_samp_factor, channel.v_samp_factor) <=
             (&channel == channels.data() ? 2 : 1);
    });
  }

  std::string_view bytes_;
  size_t given_ = 0;  // To the library.
  uint32_t calls_ = 0;
  std::optional<Orientation> orientation_;
  std::unique_ptr<BaselineScan> scan_;
  Box box_;
  RowShape shape_;
  Escape escape_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = watch};
  jpeg_source_mgr source_{.init_source = [](j_decompress_ptr) {},
                          .fill_input_buffer = refill,
                          .skip_input_data = skip,
                          .resync_to_restart = jpeg_resync_to_restart,
                          .term_source = [](j_decompress_ptr) {}};
  jpeg_decompress_struct info_{};
};

}  // namespace

std::unique_ptr<Picture> open_jpeg(std::string_view bytes) {
  auto jpeg = std::make_unique<Jpeg>(bytes);
  jpeg->read_header();
  return jpeg;
}

// The library that is loaded does not tell its version. Its messages, one of which has its year,
// stand in for that beside the version of its header.
std::string jpeg_library() {
  jpeg_error_mgr errors{};
  jpeg_std_error(&errors);
  std::string messages;
  for (int code = 0; code <= errors.last_jpeg_message; ++code)
    messages += errors.jpeg_message_table[code];
  constexpr int kVersion = LIBJPEG_TURBO_VERSION_NUMBER;
  return fmt::format("libjpeg-turbo {}.{}.{} ({:08x})", kVersion / 1'000'000,
                     kVersion / 1000 % 1000, kVersion % 1000, crc32c(messages));
}

}  // namespace headrace::media::image
