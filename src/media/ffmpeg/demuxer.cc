#include "media/ffmpeg/demuxer.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/interrupt.h"

namespace headrace::media::ffmpeg {
namespace {

using namespace std::string_view_literals;

constexpr int kBufferBytes = 32 << 10;
constexpr size_t kMostEarlyPackets = 256;

constexpr std::array kStampedContainers = {"mov"sv, "matroska"sv, "avi"sv, "mpegts"sv, "flv"sv};
// None of either list names another file or an address.
constexpr std::array kOtherContainers = {"gif"sv,  "ogg"sv, "wav"sv, "w64"sv,
                                         "aiff"sv, "au"sv,  "caf"sv, "flac"sv,
                                         "mp3"sv,  "aac"sv, "ac3"sv, "nistsphere"sv};

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Error unsupported_format(std::string_view what) {
  return {Code::kInvalid,
          "{}; the formats are JPEG, PNG and WebP; MP4, MOV, Matroska, WebM, AVI, MPEG-TS, FLV and "
          "GIF; and WAV, AIFF, AU, CAF, SPHERE, FLAC, MP3, AAC, AC-3 and Ogg",
          what};
}

// These share MP4's boxes.
void refuse_stills(std::string_view start) {
  if (start.size() < 12 || start.substr(4, 4) != "ftyp") return;
  if (is_among(start.substr(8, 4), std::array{"avif"sv, "heic"sv, "heix"sv, "mif1"sv}))
    throw unsupported_format("it is an AVIF or HEIF image");
}

// Demuxers also plead a lack of memory for a size so absurd that they never asked for any. A real
// lack shows in `errno`.
[[noreturn]] void refuse(int result, std::string_view what) {
  fail(result == AVERROR(ENOMEM) ? AVERROR_INVALIDDATA : result, what);
}

int open_nothing(AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
  return AVERROR(EPERM);
}

}  // namespace

Demuxer::Demuxer(const Input& input, AVMediaType type)
    : input_(input), packet_(own(library().av_packet_alloc())) {
  const Library& av = library();
  auto* buffer = static_cast<uint8_t*>(av.av_malloc(kBufferBytes));
  if (buffer == nullptr) throw std::bad_alloc();
  bytes_.reset(
      av.avio_alloc_context(buffer, kBufferBytes, 0, this, read_bytes, nullptr, seek_bytes));
  if (!bytes_) {
    av.av_free(buffer);
    throw std::bad_alloc();
  }
  const AVInputFormat* kind = recognize();

  AVFormatContext* format = own(av.avformat_alloc_context()).release();
  format->pb = bytes_.get();
  format->io_open = open_nothing;
  if (type == AVMEDIA_TYPE_VIDEO && has_fixed_stamps()) format->flags |= AVFMT_FLAG_NOFILLIN;
  // It would search the first 32 packets of every WAV for other formats.
  if (container_ == "wav") format->max_probe_packets = 1;
  errno = 0;
  const int result = av.avformat_open_input(&format, "", kind, nullptr);
  format_.reset(format);
  rethrow();
  if (result < 0) refuse(result, fmt::format("its {} header is damaged or cut short", container_));
  if (container_ == "flv") find_late_streams();

  const AVStream* chosen = first_stream(type);
  for (AVStream* stream : std::span(format->streams, format->nb_streams)) {
    if (stream == chosen) stream_ = stream;
    if (stream != chosen) stream->discard = AVDISCARD_ALL;
  }
}

const AVInputFormat* Demuxer::recognize() {
  const AVInputFormat* kind = nullptr;
  errno = 0;
  const int result = library().av_probe_input_buffer2(bytes_.get(), &kind, "", nullptr, 0, 0);
  rethrow();
  if (result == AVERROR(ENOMEM) || errno == ENOMEM) throw std::bad_alloc();
  if (result < 0) throw unsupported_format("it is in no known format");
  refuse_stills({reinterpret_cast<const char*>(bytes_->buf_ptr),
                 reinterpret_cast<const char*>(bytes_->buf_end)});
  const std::string_view names = kind->name;
  container_ = names.substr(0, names.find(','));
  if (!has_fixed_stamps() && !is_among(container_, kOtherContainers)) {
    throw unsupported_format(
        fmt::format("its format is {}", container_.substr(0, container_.find("_pipe"))));
  }
  return kind;
}

// An FLV's tracks appear with their first packets.
void Demuxer::find_late_streams() {
  while ((format_->ctx_flags & AVFMTCTX_NOHEADER) != 0 && read_early_.size() < kMostEarlyPackets) {
    Owned<AVPacket> packet = own(library().av_packet_alloc());
    if (!read_any(*packet)) return;
    read_early_.push_back(std::move(packet));
  }
}

const AVStream* Demuxer::first_stream(AVMediaType type) const {
  for (const AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    if (stream->codecpar->codec_type == type &&
        (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0)
      return stream;
  }
  return nullptr;
}

bool Demuxer::has_fixed_stamps() const { return is_among(container_, kStampedContainers); }

AVPacket* Demuxer::read() {
  while (true) {
    if (!read_early_.empty()) {
      packet_ = std::move(read_early_.front());
      read_early_.pop_front();
    } else if (!read_any(*packet_)) {
      return nullptr;
    }
    if (packet_->stream_index == stream_->index && packet_->size > 0) return packet_.get();
  }
}

bool Demuxer::read_any(AVPacket& packet) {
  check_interrupt();
  library().av_packet_unref(&packet);
  errno = 0;
  const int result = library().av_read_frame(format_.get(), &packet);
  rethrow();
  // A demuxer that cannot allocate may say that it is at the end.
  if (result < 0 && errno == ENOMEM) throw std::bad_alloc();
  if (result == AVERROR_EOF) return false;
  if (result < 0) refuse(result, fmt::format("it is damaged or cut short before byte {}", offset_));
  return true;
}

bool Demuxer::seek(int64_t tick) {
  read_early_.clear();
  const int result =
      library().av_seek_frame(format_.get(), stream_->index, tick, AVSEEK_FLAG_BACKWARD);
  rethrow();
  return result >= 0;
}

// Whatever FFmpeg returned, since it may take a failed read for the end of the file.
void Demuxer::rethrow() const {
  if (thrown_) std::rethrow_exception(thrown_);
}

int Demuxer::read_bytes(void* opaque, uint8_t* out, int most) noexcept {
  Demuxer& self = *static_cast<Demuxer*>(opaque);
  const Input& input = self.input_;
  if (self.thrown_) return AVERROR_EXIT;
  if (self.offset_ >= input.size) return AVERROR_EOF;
  const std::span range(reinterpret_cast<char*>(out),
                        std::min<uint64_t>(most, input.size - self.offset_));
  const int errno_before = errno;
  try {
    check_interrupt();
    if (input.read) {
      input.read(self.offset_, range);
    } else {
      input.whole.copy(range.data(), range.size(), self.offset_);
    }
  } catch (...) {
    self.thrown_ = std::current_exception();
    return AVERROR_EXIT;
  }
  errno = errno_before;
  self.offset_ += range.size();
  return static_cast<int>(range.size());
}

// FFmpeg makes relative offsets absolute before it calls.
int64_t Demuxer::seek_bytes(void* opaque, int64_t offset, int whence) noexcept {
  Demuxer& self = *static_cast<Demuxer*>(opaque);
  if (whence == AVSEEK_SIZE) return static_cast<int64_t>(self.input_.size);
  if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  self.offset_ = offset;
  return offset;
}

}  // namespace headrace::media::ffmpeg
