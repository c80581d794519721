// A video's packets in the order of decoding, from its first keyframe on. Probing and decoding both
// read through this, so they agree on what is a frame and what its timestamp is.
#pragma once

#include <optional>

#include "media/ffmpeg/demuxer.h"

namespace headrace::media::ffmpeg {

struct Mark {
  // When it is shown, or in a container that does not say, when it is decoded.
  int64_t stamp = 0;
  int64_t duration = 0;
  bool has_stamp = false;  // If not, `stamp` is that of the packet before.
  bool is_key = false;
  // It comes after the keyframe where reading began and is shown before it, so it may refer to
  // pictures that were never read.
  bool is_leading = false;
  bool is_shown = false;  // It is neither leading, nor cut by an edit list.
};

// Stored pixels become upright by a transposition, and then by mirroring.
struct Orientation {
  bool is_transposed = false;
  bool mirrors_rows = false;     // The top row becomes the bottom one.
  bool mirrors_columns = false;  // The left column becomes the right one.
};

class VideoTrack {
 public:
  // `input` must outlive this.
  explicit VideoTrack(const Input& input);

  // Its stream is null if the clip has no video. Valid until `rewind`.
  const Demuxer& demuxer() const { return *demuxer_; }
  AVStream& stream() const { return *demuxer_->stream(); }
  Orientation orientation() const;

  // False at the end.
  bool next();
  AVPacket& packet() { return *packet_; }
  const Mark& mark() const { return mark_; }

  // After the first `next`.
  bool has_showing_times() const { return has_showing_times_; }
  // Whether a packet's decoding time has been below the one before, as where two clips are joined.
  bool has_gone_back() const { return has_gone_back_; }

  // Each of these makes the keyframe stamped `key` the current packet, or returns false, after
  // which only a seek or `rewind` may follow. They need an earlier `next`.
  bool read_on_to(int64_t key);
  bool seek_to(int64_t key, int64_t aim);

  void rewind();

 private:
  bool read();

  const Input& input_;
  std::unique_ptr<Demuxer> demuxer_;
  AVPacket* packet_ = nullptr;
  Mark mark_;
  bool is_started_ = false;
  bool has_showing_times_ = false;
  bool has_gone_back_ = false;
  int64_t decoding_time_ = AV_NOPTS_VALUE;
  std::optional<int64_t> leading_below_;
};

// The time of the first frame. `track` has not been read.
std::optional<int64_t> first_stamp(VideoTrack& track);

}  // namespace headrace::media::ffmpeg
