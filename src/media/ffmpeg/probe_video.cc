#include "media/ffmpeg/probe_video.h"

#include <algorithm>

#include "base/text.h"
#include "media/ffmpeg/decoder.h"

namespace headrace::media::ffmpeg {
namespace {

// Two show a frame whose fields are in separate packets.
constexpr size_t kShortTrial = 2;
// Enough to show B-frames in a clip whose timestamps were written as if it had none.
constexpr size_t kLongTrial = 16;
constexpr int64_t kMostStretch = 8;

// Packets by their numbers in the order of decoding.
using Order = std::vector<uint32_t>;

struct Trial {
  Order order;  // Of the frames that came out.
  Size size;    // Of the first, with square pixels.
};

void check_size(int64_t height, int64_t width) {
  if (std::max(height, width) <= int64_t{kLongestSide} &&
      height * width <= int64_t{kMostFramePixels})
    return;
  throw Error(Code::kInvalid, "its frames are {} by {}, and the limits are {} pixels and {} a side",
              width, height, format_count(kMostFramePixels), format_count(kLongestSide));
}

Size square_size(const AVFrame& frame, const AVStream& stream) {
  check_size(frame.height, frame.width);
  const AVRational pixel =
      stream.sample_aspect_ratio.num > 0 ? stream.sample_aspect_ratio : frame.sample_aspect_ratio;
  int64_t width = frame.width;
  if (pixel.num > 0 && pixel.num <= pixel.den * kMostStretch &&
      pixel.den <= pixel.num * kMostStretch)
    width = std::max<int64_t>(((width * pixel.num) + (pixel.den / 2)) / pixel.den, 1);
  check_size(frame.height, width);
  return {static_cast<uint32_t>(frame.height), static_cast<uint32_t>(width)};
}

std::vector<Mark> read_marks(VideoTrack& track) {
  std::vector<Mark> marks;
  while (track.next()) {
    if (marks.size() == kMostFrames)
      throw Error(Code::kInvalid, "it has over {} frames, the limit", format_count(kMostFrames));
    if ((track.packet().flags & AV_PKT_FLAG_CORRUPT) != 0)
      throw Error(Code::kInvalid, "it is damaged or cut short at frame {}", marks.size());
    marks.push_back(track.mark());
  }
  return marks;
}

Order by_stamps(std::span<const Mark> marks) {
  Order order;
  for (uint32_t number = 0; number < marks.size(); ++number)
    if (marks[number].is_shown) order.push_back(number);
  std::ranges::sort(order, {},
                    [&](uint32_t number) { return std::pair(marks[number].stamp, number); });
  return order;
}

// Decodes the packets of `marks`, which are the track's first.
Trial try_decoding(VideoTrack& track, std::span<const Mark> marks) {
  track.rewind();
  Decoder decoder(track.stream());
  Trial trial;
  const auto damage = [&] {
    return fmt::format("it is damaged near frame {}", trial.order.size());
  };
  const auto take = [&](const AVFrame& frame) {
    if (trial.size.pixels() == 0) trial.size = square_size(frame, track.stream());
    const auto number = static_cast<uint64_t>(frame.pts);
    if (number >= marks.size() || !marks[number].is_shown) return;
    if (is_damaged(frame) || trial.order.size() == kMostFrames) fail(AVERROR_INVALIDDATA, damage());
    trial.order.push_back(static_cast<uint32_t>(number));
  };
  for (size_t number = 0; number < marks.size() && track.next(); ++number) {
    track.packet().pts = static_cast<int64_t>(number);
    const int result = decoder.decode(&track.packet(), take);
    if (result < 0 && !marks[number].is_leading) fail(result, damage());
  }
  if (const int result = decoder.decode(nullptr, take); result < 0) fail(result, damage());
  return trial;
}

bool has_distinct_stamps(std::span<const Mark> marks, const Order& order) {
  const auto stamp = [&](uint32_t number) { return marks[number].stamp; };
  return std::ranges::all_of(marks, &Mark::has_stamp) &&
         std::ranges::adjacent_find(order, {}, stamp) == order.end();
}

// How many packets must be decoded before their timestamps are believed.
size_t trial_length(const VideoTrack& track, const Order& order, size_t packets) {
  const AVCodecID codec = track.stream().codecpar->codec_id;
  const AVCodecDescriptor* descriptor = library().avcodec_descriptor_get(codec);
  if (descriptor != nullptr && (descriptor->props & AV_CODEC_PROP_INTRA_ONLY) != 0)
    return kShortTrial;
  if (codec == AV_CODEC_ID_VP9 || codec == AV_CODEC_ID_AV1) return kShortTrial;
  // Older codecs have packets that show nothing, or hold two frames.
  if ((codec != AV_CODEC_ID_H264 && codec != AV_CODEC_ID_HEVC) || !track.has_showing_times())
    return packets;
  return std::ranges::is_sorted(order) ? kLongTrial : kShortTrial;
}

// Those that can be found again by their ticks. Where frames are counted, no frame may cross one.
std::vector<uint32_t> find_keyframes(std::span<const Mark> marks, const Order& order,
                                     const Timeline& timeline) {
  std::vector<uint32_t> earliest_after(order.size() + 1, kMostFrames);
  for (size_t frame = order.size(); frame-- > 0;)
    earliest_after[frame] = std::min(earliest_after[frame + 1], order[frame]);
  std::vector<bool> is_highest(marks.size());
  int64_t highest = std::numeric_limits<int64_t>::min();
  for (size_t number = 0; number < marks.size(); ++number) {
    if (!marks[number].is_shown) continue;
    is_highest[number] = marks[number].stamp > highest;
    highest = std::max(highest, marks[number].stamp);
  }

  std::vector<uint32_t> keyframes = {0};
  uint32_t latest_before = order[0];
  for (uint32_t frame = 1; frame < order.size(); ++frame) {
    const uint32_t number = order[frame];
    const Mark& mark = marks[number];
    const bool is_crossed = latest_before >= number || earliest_after[frame + 1] <= number;
    if (mark.is_key && is_highest[number] && mark.stamp == timeline.ticks[frame] &&
        !(timeline.is_counted && is_crossed))
      keyframes.push_back(frame);
    latest_before = std::max(latest_before, number);
  }
  return keyframes;
}

uint64_t duration_of(const Timeline& timeline, int64_t last_duration) {
  const std::vector<int64_t>& ticks = timeline.ticks;
  Int128 last = last_duration;
  if (last <= 0) last = ticks.size() > 1 ? Int128{ticks.back()} - ticks[ticks.size() - 2] : 1;
  return saturate(static_cast<Uint128>(Int128{ticks.back()} - ticks.front() + last) *
                  timeline.tick_numerator * kSecond / timeline.tick_denominator);
}

}  // namespace

Probe probe_video(VideoTrack& track) {
  check_size(track.stream().codecpar->height, track.stream().codecpar->width);
  const std::vector<Mark> marks = read_marks(track);
  const bool has_gone_back = track.has_gone_back();
  const Order stamped = by_stamps(marks);
  if (stamped.empty()) throw Error(Code::kInvalid, "its video has no frames");

  const bool is_regular = !has_gone_back && has_distinct_stamps(marks, stamped);
  const size_t length = is_regular ? trial_length(track, stamped, marks.size()) : marks.size();
  const std::span tried = std::span(marks).first(std::min(length, marks.size()));
  Trial trial = try_decoding(track, tried);
  const bool is_counted = !is_regular || trial.order != by_stamps(tried);
  if (is_counted && tried.size() < marks.size()) trial = try_decoding(track, marks);
  const Order& order = is_counted ? trial.order : stamped;
  if (order.empty() || trial.size.pixels() == 0)
    throw Error(Code::kInvalid, "none of its frames can be decoded");

  const AVStream& stream = track.stream();
  Probe probe{.kind = Kind::kVideo,
              .format = library().avcodec_get_name(stream.codecpar->codec_id)};
  Timeline& timeline = probe.timeline;
  timeline.tick_numerator = std::max(stream.time_base.num, 1);
  timeline.tick_denominator = std::max(stream.time_base.den, 1);
  timeline.is_counted = is_counted;
  for (const uint32_t number : order) timeline.ticks.push_back(marks[number].stamp);
  std::ranges::sort(timeline.ticks);
  timeline.keyframes = {0};
  if (!has_gone_back) timeline.keyframes = find_keyframes(marks, order, timeline);

  Facts& facts = probe.facts;
  facts.size = trial.size;
  if (track.orientation().is_transposed) std::swap(facts.size.height, facts.size.width);
  facts.frames = static_cast<uint32_t>(order.size());
  facts.keyframes = static_cast<uint32_t>(timeline.keyframes.size());
  facts.duration_us = duration_of(timeline, marks[order.back()].duration);
  return probe;
}

}  // namespace headrace::media::ffmpeg
