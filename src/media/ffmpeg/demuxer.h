// The packets of one track of a clip. FFmpeg sees only the input's bytes, and opens nothing.
#pragma once

#include <deque>
#include <exception>

#include "media/ffmpeg/library.h"

namespace headrace::media::ffmpeg {

// What the input's reader or `check_interrupt` throws comes out of these functions as it is.
class Demuxer {
 public:
  // Takes the first track of `type`. Cover art is no track. `input` must outlive this.
  Demuxer(const Input& input, AVMediaType type);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;
  ~Demuxer() = default;

  // FFmpeg's first name for it, as "mov" or "matroska".
  std::string_view container() const { return container_; }
  // Null if there is none, and then nothing may be read.
  AVStream* stream() const { return stream_; }
  const AVStream* first_stream(AVMediaType type) const;

  // Whether a video's packets carry the container's own timestamps, which no seek can change.
  bool has_fixed_stamps() const;

  // Null at the end. Never empty, and valid until the next call.
  AVPacket* read();
  // To a keyframe near `tick`, and usually not after it. If it fails, the position is unknown.
  bool seek(int64_t tick);

 private:
  static int read_bytes(void* opaque, uint8_t* out, int most) noexcept;
  static int64_t seek_bytes(void* opaque, int64_t offset, int whence) noexcept;

  const AVInputFormat* recognize();
  void find_late_streams();
  bool read_any(AVPacket& packet);
  void rethrow() const;

  const Input& input_;
  uint64_t offset_ = 0;
  std::exception_ptr thrown_;
  Owned<AVIOContext> bytes_;
  Owned<AVFormatContext> format_;
  std::string_view container_;
  AVStream* stream_ = nullptr;
  std::deque<Owned<AVPacket>> read_early_;
  Owned<AVPacket> packet_;
};

}  // namespace headrace::media::ffmpeg
