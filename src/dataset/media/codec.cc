#include "dataset/media/codec.h"

#include <snappy.h>
#include <zstd.h>
#include <zstd_errors.h>

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

#include "dataset/media/cursor.h"

namespace headrace::media_index {
namespace {

// By codec: the most that one stored byte can stand for.
constexpr std::array<uint64_t, 4> kHighestRatios = {1, 22, 32'768, 1032};

bool unpack_snappy(std::string_view packed, std::string& out) {
  std::string stream;
  append_varint(stream, out.size());
  stream += packed;
  return snappy::RawUncompress(stream.data(), stream.size(), out.data());
}

bool unpack_zstd(std::string_view packed, std::string& out) {
  const size_t result = ZSTD_decompress(out.data(), out.size(), packed.data(), packed.size());
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return result == out.size();
}

bool unpack_gzip(std::string_view packed, std::string& out) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data()),
                  .avail_out = static_cast<uInt>(out.size())};
  if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
  int status = inflate(&stream, Z_FINISH);
  while (status == Z_STREAM_END && stream.avail_in > 0) {  // A page may have several members.
    inflateReset(&stream);
    status = inflate(&stream, Z_FINISH);
  }
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  return status == Z_STREAM_END && stream.avail_out == 0;
}

}  // namespace

std::optional<std::string> unpack(Codec codec, std::string_view packed, uint64_t bytes) {
  if (bytes > kLargestPageBytes || packed.size() > 2 * kLargestPageBytes ||
      bytes > packed.size() * kHighestRatios.at(static_cast<size_t>(codec))) {
    return std::nullopt;
  }
  if (bytes == 0) return "";
  if (codec == Codec::kNone) {
    return packed.size() == bytes ? std::optional<std::string>(packed) : std::nullopt;
  }
  std::string out(bytes, '\0');
  const auto unpacker = codec == Codec::kZstd ? unpack_zstd : unpack_gzip;
  if (!(codec == Codec::kSnappy ? unpack_snappy : unpacker)(packed, out)) return std::nullopt;
  return out;
}

}  // namespace headrace::media_index
