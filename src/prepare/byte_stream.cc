#include "prepare/byte_stream.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace headrace {

class ByteStream::Decoder {
 public:
  virtual ~Decoder() = default;

  // Consumes some of `in`, and returns how much of `out` it filled. Sets `problem` on bad data.
  virtual size_t decode(std::string_view& in, std::string& out) = 0;

  std::string problem;
  bool at_boundary = false;  // Whether the file may end here.
};

namespace {

constexpr uint64_t kReadBytes = 256 * kKiB;
// Arrow starts with this much of the end of a file.
constexpr uint64_t kFooterBytes = 64 * kKiB;

class GzipDecoder final : public ByteStream::Decoder {
 public:
  GzipDecoder() {
    if (inflateInit2(&stream_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~GzipDecoder() override { inflateEnd(&stream_); }
  GzipDecoder(const GzipDecoder&) = delete;
  GzipDecoder& operator=(const GzipDecoder&) = delete;

  size_t decode(std::string_view& in, std::string& out) override {
    if (at_boundary) {  // Another member may follow, or the zeros that tape tools pad with.
      in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));
      if (in.empty()) return 0;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(in.data());
    stream_.avail_in = static_cast<uInt>(in.size());
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    at_boundary = status == Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      problem = stream_.msg != nullptr ? stream_.msg : "not gzip";
    }
    in.remove_prefix(in.size() - stream_.avail_in);
    return out.size() - stream_.avail_out;
  }

 private:
  z_stream stream_{};
};

class ZstdDecoder final : public ByteStream::Decoder {
 public:
  ZstdDecoder() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31);  // As `zstd --long=31` needs.
  }

  size_t decode(std::string_view& in, std::string& out) override {
    if (at_boundary && in.empty()) return 0;
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) problem = ZSTD_getErrorName(status);
    at_boundary = status == 0;
    in.remove_prefix(from.pos);
    return to.pos;
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_;
};

std::unique_ptr<ByteStream::Decoder> decoder_for(std::string_view start, const std::string& name) {
  if (start.starts_with("\x1f\x8b")) return std::make_unique<GzipDecoder>();
  const uint32_t magic = start.size() >= 4 ? load<uint32_t>(start.data()) : 0;
  if (magic == ZSTD_MAGICNUMBER ||
      (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START) {
    return std::make_unique<ZstdDecoder>();
  }
  // Too short for a signature, as a failed download leaves it: the name decides.
  if (start.size() < 4 && name.ends_with(".gz")) return std::make_unique<GzipDecoder>();
  if (start.size() < 4 && name.ends_with(".zst")) return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace

ByteStream::ByteStream(std::shared_ptr<const Reader> file) : file_(std::move(file)) {
  fetch();
  decoder_ = decoder_for(unread_, lower_case(file_->info().key));
  if (decoder_) decoded_.resize(kReadBytes);
}

ByteStream::~ByteStream() = default;

void ByteStream::fetch(uint64_t end) {
  check_interrupt();
  stored_.resize(std::min(kReadBytes, std::min(end, file_->info().size) - position_));
  file_->read(position_, stored_);
  position_ += stored_.size();
  digest_.update(stored_);
  unread_ = stored_;
}

std::string_view ByteStream::read() {
  while (true) {
    if (unread_.empty()) fetch();
    if (!decoder_) return std::exchange(unread_, {});
    if (!decoder_->problem.empty()) {
      throw Error(Code::kCorrupt, "{}: the compressed data is damaged ({})", file_->info().key,
                  decoder_->problem)
          .with_hint(
              "replace the file or leave it out; it cannot be skipped in part, since the text "
              "before this point may be wrong too");
    }
    const bool at_end = unread_.empty();
    const size_t size = decoder_->decode(unread_, decoded_);
    if (size > 0) return std::string_view(decoded_).substr(0, size);
    if (at_end && decoder_->at_boundary) return {};
    if (at_end) throw Error(Code::kInvalid, "the compressed file is cut short");
  }
}

void ByteStream::read_stored(uint64_t offset, std::span<char> out) {
  const uint64_t end = offset + out.size();
  const bool keeps_pace = end > position_ && end + kFooterBytes < file_->info().size;
  while (keeps_pace && position_ < offset) fetch(offset);
  file_->read(offset, out);
  if (!keeps_pace) return;
  digest_.update(std::string_view(out.data(), out.size()).substr(position_ - offset));
  position_ = end;
}

std::string ByteStream::finish() {
  while (position_ < file_->info().size) fetch();
  file_->check_unchanged();
  return digest_.hex();
}

}  // namespace headrace
