// The least work that gives a random resized crop: one thread takes JPEGs from memory, has one
// reused libjpeg-turbo decoder crop and scale them, and resamples them as Headrace does into one
// reused buffer. There are no reads, no checks, no random numbers, no batches and no Python.
//
// Usage: bench_bare_images TAR SIDE CROPS. Each line of CROPS has a JPEG's offset and size in TAR,
// and a top, left, height and width. Prints the processor's seconds for all of them.
#include <ctime>
#include <fstream>
#include <iterator>

#include "media/image/libjpeg.h"
#include "media/image/resample.h"

namespace headrace::media::image {
namespace {

class BareJpeg final : public Picture {
 public:
  BareJpeg() {
    info_.err = jpeg_std_error(&errors_);
    jpeg_create_decompress(&info_);
  }
  ~BareJpeg() override { jpeg_destroy_decompress(&info_); }

  void open(std::string_view bytes) {
    jpeg_abort_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    jpeg_read_header(&info_, TRUE);
  }

  std::string_view format() const override { return "jpeg"; }
  Size size() const override { return {info_.image_height, info_.image_width}; }
  Orientation orientation() const override { return {}; }
  uint32_t most_reduction() const override { return 8; }

  RowShape start(const Box& box, uint32_t reduction) override {
    info_.out_color_space = JCS_RGB;
    info_.scale_denom = reduction;
    jpeg_start_decompress(&info_);
    JDIMENSION left = box.left;
    JDIMENSION width = box.size.width;
    jpeg_crop_scanline(&info_, &left, &width);
    jpeg_skip_scanlines(&info_, box.top);
    return {width * kPixelBytes, (box.left - left) * kPixelBytes};
  }

  void read_row(uint8_t* row) override { jpeg_read_scanlines(&info_, &row, 1); }

 private:
  jpeg_error_mgr errors_{};
  jpeg_decompress_struct info_{};
};

struct Crop {
  std::string_view jpeg;
  Box region;
};

double measure(const char* tar_path, uint32_t side, const char* crops_path) {
  std::ifstream file(tar_path, std::ios::binary);
  const std::string tar(std::istreambuf_iterator<char>(file), {});
  std::ifstream lines(crops_path);
  std::vector<Crop> crops;
  Box box;
  for (size_t offset = 0, size = 0;
       lines >> offset >> size >> box.top >> box.left >> box.size.height >> box.size.width;)
    crops.push_back({std::string_view(tar).substr(offset, size), box});

  BareJpeg jpeg;
  const Size scaled{side, side};
  std::vector<char> out(scaled.pixels() * kPixelBytes);
  const std::clock_t start = std::clock();
  for (const Crop& crop : crops) {
    jpeg.open(crop.jpeg);
    resample(jpeg, {jpeg.size(), crop.region, scaled, {0, 0, scaled}}, out);
  }
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

}  // namespace
}  // namespace headrace::media::image

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const auto side = static_cast<uint32_t>(std::stoul(argv[2]));
  fmt::print("{}\n", headrace::media::image::measure(argv[1], side, argv[3]));
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
