#include <isa-l/crc.h>
#include <png.h>

#include <algorithm>
#include <cstdlib>

#include "base/interrupt.h"
#include "media/image/escape.h"
#include "media/image/picture.h"

namespace headrace::media::image {
namespace {

constexpr size_t kSignatureBytes = 8;
constexpr size_t kChunkFrameBytes = 12;  // A length, a type and a checksum.
constexpr uint32_t kCallsBetweenChecks = 32;

Error truncated() { return {Code::kInvalid, "the PNG is truncated"}; }

uint32_t big_endian(const char* bytes) { return __builtin_bswap32(load<uint32_t>(bytes)); }

struct Chunk {
  std::string_view type;
  std::string_view data;

  bool is_intact() const {
    return crc32_gzip_refl(0, reinterpret_cast<const uint8_t*>(type.data()),
                           type.size() + data.size()) == big_endian(data.data() + data.size());
  }
};

// Visits the chunks that are whole, and says whether the closing one was among them.
template <typename Visit>
bool for_each_chunk(std::string_view bytes, Visit visit) {
  bytes.remove_prefix(kSignatureBytes);
  for (uint32_t count = 1; bytes.size() >= kChunkFrameBytes; ++count) {
    if (count % kCallsBetweenChecks == 0) check_interrupt();
    const size_t length = big_endian(bytes.data());
    if (length > bytes.size() - kChunkFrameBytes) break;
    const Chunk chunk{bytes.substr(4, 4), bytes.substr(8, length)};
    if (chunk.type == "IEND") return true;
    visit(chunk);
    bytes.remove_prefix(kChunkFrameBytes + length);
  }
  return false;
}

class Png final : public Picture {
 public:
  explicit Png(std::string_view bytes) : bytes_(bytes), unread_(bytes) {}
  ~Png() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() {
    escape_.enter([&] {
      png_ = png_create_read_struct_2(
          PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {}, this, allocate,
          [](png_structp, void* memory) { std::free(memory); });
      info_ = png_create_info_struct(png_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    escape_.enter([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Skips all that do not decide the pixels: text and profiles may inflate to any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);  // It would refuse long ones, although it skips them.
      // `start` checks them, faster, and below the box too.
      png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
#ifdef PNG_IGNORE_ADLER32
      png_set_option(png_, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
#endif
      png_read_info(png_, info_);
    });
    // It may follow the pixels.
    is_closed_ = for_each_chunk(bytes_, [&](const Chunk& chunk) {
      if (chunk.type == "eXIf") orientation_ = read_orientation(chunk.data);
      if (chunk.type == "IHDR") verify(chunk);
    });
  }

  std::string_view format() const override { return "png"; }
  Size size() const override {
    return {png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
  }
  Orientation orientation() const override { return orientation_; }

  RowShape start(const Box& box, uint32_t /*reduction*/) override {
    for_each_chunk(bytes_, [&](const Chunk& chunk) {
      if (chunk.type == "IDAT" || chunk.type == "PLTE" || chunk.type == "tRNS") verify(chunk);
    });
    int passes = 1;
    escape_.enter([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    box_ = box;
    const size_t channels = png_get_channels(png_, info_);
    shape_ = {png_get_rowbytes(png_, info_), box.left * channels};
    if (passes == 1) {
      skip_rows(box.top);
      return shape_;
    }
    interlaced_ = take_scratch(box.size.height * shape_.bytes);
    for (int pass = 0; pass < passes; ++pass) {
      skip_rows(box.top);
      for (size_t row = 0; row < box.size.height; ++row)
        decode_row(interlaced_.get() + (row * shape_.bytes));
      skip_rows(rows_below());
    }
    return shape_;
  }

  void read_row(uint8_t* row) override {
    const size_t number = rows_read_++;
    if (interlaced_) {
      std::copy_n(interlaced_.get() + (number * shape_.bytes), shape_.bytes, row);
    } else {
      decode_row(row);
      // It may lack only its closing chunk, which does no harm.
      if (!is_closed_ && rows_read_ == box_.size.height) skip_rows(rows_below());
    }
    if (png_get_channels(png_, info_) == 4)
      lay_over_white(row + shape_.offset, box_.size.width, row + shape_.offset);
  }

 private:
  static void fail(png_structp png, const char* cause) {
    Png& self = *static_cast<Png*>(png_get_error_ptr(png));
    self.escape_.call_back([&] {
      if (self.lacked_memory_) throw std::bad_alloc();
      throw Error(Code::kInvalid, "the PNG cannot be decoded: {}", cause);
    });
  }

  static void* allocate(png_structp png, png_alloc_size_t bytes) {
    void* memory = std::malloc(bytes);
    if (memory == nullptr) static_cast<Png*>(png_get_mem_ptr(png))->lacked_memory_ = true;
    return memory;
  }

  static void read(png_structp png, png_bytep out, size_t bytes) {
    Png& self = *static_cast<Png*>(png_get_io_ptr(png));
    self.escape_.call_back([&] {
      if (bytes > self.unread_.size()) throw truncated();
      self.count_call();
    });
    self.unread_.remove_prefix(self.unread_.copy(reinterpret_cast<char*>(out), bytes));
  }

  void verify(const Chunk& chunk) const {
    if (chunk.is_intact()) return;
    throw Error(Code::kInvalid, "the PNG's {} chunk at byte {} fails its checksum", chunk.type,
                chunk.type.data() - 4 - bytes_.data());
  }

  void count_call() {
    if (++calls_ % kCallsBetweenChecks == 0) check_interrupt();
  }

  void decode_row(uint8_t* row) {
    count_call();
    escape_.enter([&] { png_read_row(png_, row, nullptr); });
  }

  void skip_rows(uint32_t count) {
    for (; count > 0; --count) decode_row(nullptr);
  }

  uint32_t rows_below() const { return size().height - box_.top - box_.size.height; }

  std::string_view bytes_;
  std::string_view unread_;
  bool is_closed_ = false;
  bool lacked_memory_ = false;
  uint32_t calls_ = 0;
  Orientation orientation_;
  Box box_;
  RowShape shape_;
  size_t rows_read_ = 0;
  Scratch interlaced_;  // The box's rows, which are whole only after the last pass.
  Escape escape_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

std::unique_ptr<Picture> open_png(std::string_view bytes) {
  auto png = std::make_unique<Png>(bytes);
  png->read_header();
  return png;
}

std::string png_library() { return fmt::format("libpng {}", png_get_libpng_ver(nullptr)); }

}  // namespace headrace::media::image
