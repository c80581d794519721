#include "media/ffmpeg/video_track.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace headrace::media::ffmpeg {
namespace {

// No codec holds more pictures back.
constexpr int kDeepestReordering = 16;

std::span<const uint8_t> display_matrix(const AVStream& stream) {
#if LIBAVFORMAT_VERSION_INT >= AV_VERSION_INT(60, 15, 100)
  const std::span all(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data);
#else
  const std::span all(stream.side_data, stream.nb_side_data);
#endif
  for (const AVPacketSideData& side : all)
    if (side.type == AV_PKT_DATA_DISPLAYMATRIX) return {side.data, side.size};
  return {};
}

}  // namespace

VideoTrack::VideoTrack(const Input& input) : input_(input) { rewind(); }

void VideoTrack::rewind() {
  demuxer_ = std::make_unique<Demuxer>(input_, AVMEDIA_TYPE_VIDEO);
  mark_ = {};
  is_started_ = false;
  decoding_time_ = AV_NOPTS_VALUE;
}

Orientation VideoTrack::orientation() const {
  std::array<int32_t, 9> matrix{};
  const std::span<const uint8_t> bytes = display_matrix(stream());
  if (bytes.size() < sizeof matrix) return {};
  std::memcpy(matrix.data(), bytes.data(), sizeof matrix);
  // A stored (x, y) is shown at (ax + cy, bx + dy). Other angles go to the nearest right angle.
  const int64_t a = matrix[0];
  const int64_t b = matrix[1];
  const int64_t c = matrix[3];
  const int64_t d = matrix[4];
  if (std::abs(b) > std::abs(a)) return {true, b < 0, c < 0};
  return {false, d < 0, a < 0};
}

bool VideoTrack::read() {
  packet_ = demuxer_->read();
  if (packet_ == nullptr) return false;
  if (!is_started_) has_showing_times_ = packet_->pts != AV_NOPTS_VALUE;
  const int64_t stamp = has_showing_times_ ? packet_->pts : packet_->dts;
  mark_.has_stamp = stamp != AV_NOPTS_VALUE;
  if (mark_.has_stamp) mark_.stamp = stamp;
  mark_.duration = packet_->duration;
  mark_.is_key = (packet_->flags & AV_PKT_FLAG_KEY) != 0;
  if (mark_.is_key || (leading_below_ && mark_.stamp > *leading_below_)) leading_below_.reset();
  mark_.is_leading = leading_below_ && mark_.stamp < *leading_below_;
  mark_.is_shown = !mark_.is_leading && (packet_->flags & AV_PKT_FLAG_DISCARD) == 0;
  // The decoder would drop the frame unseen, with any sign of damage.
  packet_->flags &= ~AV_PKT_FLAG_DISCARD;
  if (packet_->dts != AV_NOPTS_VALUE) {
    has_gone_back_ |= packet_->dts < decoding_time_;
    decoding_time_ = packet_->dts;
  }
  return true;
}

bool VideoTrack::next() {
  if (is_started_) return read();
  while (read()) {
    if (!mark_.is_key) continue;
    is_started_ = true;
    leading_below_ = mark_.stamp;
    return true;
  }
  return false;
}

bool VideoTrack::read_on_to(int64_t key) {
  leading_below_.reset();
  while (read()) {
    if (!mark_.has_stamp || !mark_.is_shown || mark_.stamp < key) continue;
    leading_below_ = key;
    return mark_.is_key && mark_.stamp == key;
  }
  return false;
}

bool VideoTrack::seek_to(int64_t key, int64_t aim) {
  return demuxer_->seek(aim) && read_on_to(key);
}

std::optional<int64_t> first_stamp(VideoTrack& track) {
  std::optional<int64_t> first;
  for (int shown = 0; shown <= kDeepestReordering && track.next();) {
    const Mark& mark = track.mark();
    if (!mark.is_shown) continue;
    if (!first && mark.is_key) return mark.stamp;
    first = std::min(first.value_or(mark.stamp), mark.stamp);
    ++shown;
  }
  return first;
}

}  // namespace headrace::media::ffmpeg
