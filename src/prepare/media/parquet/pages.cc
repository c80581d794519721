#include "prepare/media/parquet/pages.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "prepare/media/parquet/thrift.h"

namespace headrace::parquet {
namespace {

using media_index::Codec;
using media_index::kLargestPageBytes;

constexpr uint64_t kBlockBytes = 2 * kMiB;
// It may hold a column's least and greatest values whole.
constexpr uint64_t kLargestHeaderBytes = 64 * kMiB;
// Snappy's own encoder starts afresh after so many bytes.
constexpr uint64_t kFragmentBytes = 64 * kKiB;
constexpr uint64_t kMostValues = (uint64_t{1} << 31U) - 1;

std::optional<Codec> codec_of(uint64_t number) {
  if (number == 0) return Codec::kNone;
  if (number == 1) return Codec::kSnappy;
  if (number == 2) return Codec::kGzip;
  return number == 6 ? std::optional(Codec::kZstd) : std::nullopt;
}

// The cases below are the field numbers of parquet.thrift.

void read_first_version(Thrift& in, Page::Header& header, bool has_levels) {
  in.fields([&](int64_t id, Thrift& value) {
    if (id == 1) header.values = value.natural(kMostValues);
    if (id == 2) header.encoding = value.natural();
    if (id == 3 && has_levels) header.definition_encoding = value.natural();
    if (id == 4 && has_levels) header.repetition_encoding = value.natural();
  });
}

void read_second_version(Thrift& in, Page::Header& header) {
  in.fields([&](int64_t id, Thrift& value) {
    if (id == 1) header.values = value.natural(kMostValues);
    if (id == 4) header.encoding = value.natural();
    if (id == 5) header.definition_bytes = value.natural(kMostValues);
    if (id == 6) header.repetition_bytes = value.natural(kMostValues);
    if (id == 7) header.is_compressed = value.boolean();
  });
}

Page::Header parse_header(Cursor& in) {
  Page::Header header;
  Thrift(in).fields([&](int64_t id, Thrift& value) {
    if (id == 1) header.type = static_cast<Page::Type>(value.natural(3));
    if (id == 2) header.unpacked_bytes = value.natural();
    if (id == 3) header.stored_bytes = value.natural();
    if (id == 4) header.crc32 = static_cast<uint32_t>(value.integer());
    if (id == 5 || id == 7) read_first_version(value, header, id == 5);
    if (id == 8) read_second_version(value, header);
  });
  return header;
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

// One of Snappy's elements: so many bytes, copied from a distance or, with none, as they follow.
struct SnappyElement {
  uint64_t bytes = 0;
  uint64_t distance = 0;
};

SnappyElement take_element(Cursor& in) {
  const uint64_t tag = in.byte();
  const uint64_t high = tag / 4;
  if (tag % 4 == 1) return {4 + (high % 8), (high / 8 * 256) + in.byte()};
  if (tag % 4 != 0) return {high + 1, little_endian(in.take(tag % 4 == 2 ? 2 : 4))};
  return {in.take((high < 60 ? high : little_endian(in.take(high - 59))) + 1).size(), 0};
}

}  // namespace

std::string_view unsupported_in(const ColumnChunk& chunk) {
  if (chunk.codec == 4) return "Brotli";
  if (chunk.codec == 5 || chunk.codec == 7) return "LZ4";
  if (!codec_of(chunk.codec)) return "LZO or an unknown compression";
  if ((chunk.encodings & 0xe0U) != 0) return "a DELTA encoding";
  return chunk.encodings >> 9U != 0 ? "BYTE_STREAM_SPLIT or an unknown encoding" : "";
}

Page::Page(const Header& header, std::string stored, uint64_t offset, Codec codec,
           std::string_view origin)
    : header_(header), codec_(header.is_compressed ? codec : Codec::kNone) {
  Cursor in(stored, origin, Code::kInvalid);
  in.expect(
      !header.crc32 ||
          *header.crc32 == crc32_z(0, reinterpret_cast<const Bytef*>(stored.data()), stored.size()),
      "a page does not match its checksum");
  levels_ = in.take(header.repetition_bytes + header.definition_bytes);
  in.expect(levels_.size() <= header.unpacked_bytes, "a page is smaller than its levels");
  const uint64_t bytes = header.unpacked_bytes - levels_.size();
  if (bytes == 0) return;
  if (codec_ == Codec::kSnappy) in.expect(in.varint() == bytes, "a page has the wrong size");
  const std::string_view packed = in.rest();
  const uint64_t end = offset + stored.size();
  cuts_.push_back({end - packed.size(), 0});
  std::optional<std::string> body = unpack(codec_, packed, bytes);
  if (!body) in.fail("a page cannot be decompressed");
  body_ = std::move(*body);
  if (codec_ == Codec::kSnappy) cut_snappy(packed, origin);
  cuts_.push_back({end, bytes});
}

// Another encoder may copy across fragments, and then there is no cut between them.
void Page::cut_snappy(std::string_view packed, std::string_view origin) {
  Cursor in(packed, origin, Code::kInvalid);
  const uint64_t end = cuts_.front().stored + packed.size();
  for (uint64_t unpacked = 0; !in.rest().empty();) {
    if (unpacked % kFragmentBytes == 0 && unpacked > 0)
      cuts_.push_back({end - in.rest().size(), unpacked});
    const SnappyElement element = take_element(in);
    while (cuts_.size() > 1 && cuts_.back().unpacked + element.distance > unpacked)
      cuts_.pop_back();
    unpacked += element.bytes;
  }
}

media_index::Location Page::locate(std::string_view value) const {
  if (value.empty()) return {};
  const uint64_t begin = value.data() - body_.data();
  const Cut& first = *(std::ranges::upper_bound(cuts_, begin, {}, &Cut::unpacked) - 1);
  if (codec_ == Codec::kNone)
    return {.range = {first.stored + begin, first.stored + begin + value.size()}};
  const Cut& last = *std::ranges::lower_bound(cuts_, begin + value.size(), {}, &Cut::unpacked);
  return {.codec = codec_,
          .range = {first.stored, last.stored},
          .unpacked_bytes = last.unpacked - first.unpacked,
          .offset = begin - first.unpacked};
}

PageReader::PageReader(const Reader& file, const ColumnChunk& chunk, const std::string& origin)
    : file_(file),
      origin_(origin),
      codec_(codec_of(chunk.codec).value_or(Codec::kNone)),
      unread_(chunk.bytes) {}

std::string_view PageReader::peek(uint64_t bytes) {
  const uint64_t held = buffer_.size() - used_;
  if (held < std::min(bytes, unread_.size())) {
    std::string buffer = buffer_.substr(used_);
    buffer.resize(std::min(std::max(bytes, kBlockBytes), unread_.size()));
    file_.read(unread_.begin + held, std::span(buffer).subspan(held));
    buffer_ = std::move(buffer);
    used_ = 0;
  }
  return std::string_view(buffer_).substr(used_);
}

// Only reading it shows how long it is.
Page::Header PageReader::read_header() {
  for (uint64_t wanted = kKiB;; wanted *= 16) {
    const std::string_view bytes = peek(wanted);
    Cursor in(bytes, origin_, Code::kInvalid);
    try {
      const Page::Header header = parse_header(in);
      used_ += bytes.size() - in.rest().size();
      unread_.begin += bytes.size() - in.rest().size();
      return header;
    } catch (const Error&) {
      if (bytes.size() == unread_.size() || wanted >= kLargestHeaderBytes) throw;
    }
  }
}

std::unique_ptr<const Page> PageReader::next() {
  check_interrupt();
  if (unread_.size() == 0)
    throw Error(Code::kInvalid, "{}: is damaged: it has fewer values than it says", origin_);
  const Page::Header header = read_header();
  if (header.stored_bytes > unread_.size())
    throw Error(Code::kInvalid, "{}: is damaged: a page runs past its column's end", origin_);
  if (std::max(header.stored_bytes, header.unpacked_bytes) > kLargestPageBytes) {
    throw Error(Code::kUnsupported, "{}: has a page of over 1 GiB", origin_)
        .with_hint("write it with smaller row groups");
  }
  std::string stored(peek(header.stored_bytes).substr(0, header.stored_bytes));
  const uint64_t offset = std::exchange(unread_.begin, unread_.begin + header.stored_bytes);
  used_ += header.stored_bytes;
  if (used_ == buffer_.size()) {
    std::string().swap(buffer_);
    used_ = 0;
  }
  return std::make_unique<const Page>(header, std::move(stored), offset, codec_, origin_);
}

}  // namespace headrace::parquet
