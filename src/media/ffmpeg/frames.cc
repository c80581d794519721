#include "media/ffmpeg/frames.h"

#include <algorithm>

#include "media/ffmpeg/bitstream.h"
#include "media/ffmpeg/convert.h"
#include "media/ffmpeg/decoder.h"
#include "media/ffmpeg/video_track.h"

namespace headrace::media::ffmpeg {
namespace {

// A keyframe this near is reached by reading packets and dropping them.
constexpr uint32_t kNearFrames = 8;
// Some containers seek by the time of decoding, which may be this far before that of showing.
constexpr uint32_t kSeekMarginFrames = 17;

// A packet goes through the decoder with a label for a timestamp: its frame's number, or these.
constexpr int64_t kHidden = -1;
constexpr int64_t kLeading = -2;

// A run is the packets decoded from one keyframe on.
class Extractor {
 public:
  Extractor(const Input& input, const Job& job, const Timeline& timeline, std::span<char> out)
      : wanted_(job.frames),
        timeline_(timeline),
        out_(out),
        track_(input),
        decoder_(video_of(track_)),
        converter_(job.view, track_.orientation()),
        progress_(wanted_.size(), Progress::kWanted) {}

  // False if one of `keyframes` proved to be no place to start, as where pictures are refreshed in
  // stripes. That is never said of frame 0.
  bool extract(std::span<const uint32_t> keyframes) {
    if (!track_.next()) throw Error(Code::kInvalid, "its video has no frames");
    for (size_t place = 0; place < wanted_.size() && !is_lost_; ++place) {
      const auto after = std::ranges::upper_bound(keyframes, wanted_[place]);
      const uint32_t key = after == keyframes.begin() ? 0 : *(after - 1);
      if (progress_[place] == Progress::kWanted && key > 0 && highest_ < timeline_.ticks[key])
        start_run(key);
      while (progress_[place] == Progress::kWanted && !is_lost_ && !is_at_end_) advance();
    }
    end_run();
    const auto missing =
        std::ranges::find_if(progress_, [](auto p) { return p != Progress::kDone; });
    if (missing == progress_.end()) return !is_lost_;
    if (run_key_ > 0) return false;
    throw Error(Code::kInvalid, "frame {} is missing", wanted_[missing - progress_.begin()]);
  }

 private:
  enum class Progress : std::uint8_t { kWanted, kSent, kDone };

  static const AVStream& video_of(const VideoTrack& track) {
    if (track.demuxer().stream() == nullptr) throw Error(Code::kInvalid, "it has no video");
    return track.stream();
  }

  const AVCodecParameters& codec() const { return *track_.stream().codecpar; }

  Interval places_of(int64_t frame) const {
    const auto found = std::ranges::equal_range(wanted_, frame, {}, [](int64_t f) { return f; });
    return {static_cast<uint64_t>(found.begin() - wanted_.begin()),
            static_cast<uint64_t>(found.end() - wanted_.begin())};
  }

  void note(const Interval& places, Progress progress) {
    std::ranges::fill(std::span(progress_).subspan(places.begin, places.size()), progress);
  }

  void start_run(uint32_t key) {
    if (is_packet_sent_) {
      end_run();
    } else {
      learn_parameters();
    }
    decoder_.reset();
    run_key_ = key;
    next_frame_ = key;
    packets_in_run_ = 0;
    is_packet_sent_ = false;
    is_at_end_ = false;
    is_lost_ = is_lost_ || !go_to(key);
    if (is_lost_) return;
    // It takes the release of a picture that it never had for damage. Frames still say what they
    // hide.
    const bool is_lenient = is_open_h264_keyframe(codec(), track_.packet());
    decoder_.context().err_recognition = is_lenient ? 0 : AV_EF_EXPLODE;
  }

  // The first packet may hold some that no later keyframe repeats.
  void learn_parameters() {
    if (const std::optional<int> version = x264_version(track_.packet()))
      library().av_opt_set_int(&decoder_.context(), "x264_build", *version, AV_OPT_SEARCH_CHILDREN);
    if (codec().codec_id == AV_CODEC_ID_AV1 || codec().codec_id == AV_CODEC_ID_VP9) return;
    decoder_.context().skip_frame = AVDISCARD_ALL;
    if (decoder_.decode(&track_.packet(), [](const AVFrame&) {}) == AVERROR(ENOMEM))
      throw std::bad_alloc();
  }

  bool go_to(uint32_t key) {
    const auto before = [&](uint32_t frames) {
      return timeline_.ticks[key - std::min(key, frames)];
    };
    const int64_t tick = timeline_.ticks[key];
    if (!track_.demuxer().has_fixed_stamps() || track_.mark().stamp >= before(kNearFrames))
      return track_.read_on_to(tick);
    if (track_.demuxer().container() != "mpegts" && track_.seek_to(tick, tick)) return true;
    if (track_.seek_to(tick, before(kSeekMarginFrames))) return true;
    track_.rewind();
    return track_.next() && track_.read_on_to(tick);
  }

  // Frames that are counted have come out already, and those still held would be miscounted.
  void end_run() {
    if (!timeline_.is_counted && !is_at_end_ && !is_lost_) decode(nullptr);
  }

  void advance() {
    if (is_packet_sent_ && !track_.next()) {
      is_at_end_ = true;
      decode(nullptr);
      return;
    }
    is_packet_sent_ = true;
    AVPacket& packet = track_.packet();
    if ((packet.flags & AV_PKT_FLAG_CORRUPT) != 0) fail(AVERROR_INVALIDDATA, damage());
    if (track_.mark().is_shown) highest_ = std::max(highest_, track_.mark().stamp);
    packet.pts = label(track_.mark());
    bool is_needed = true;
    if (!timeline_.is_counted) {
      const Interval places = places_of(packet.pts);
      note(places, Progress::kSent);
      is_needed = places.size() > 0 || !may_skip(codec(), packet);
    }
    decoder_.context().skip_frame = is_needed ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
    decode(&packet);
    ++packets_in_run_;
  }

  int64_t label(const Mark& mark) const {
    if (!mark.is_shown) return mark.is_leading ? kLeading : kHidden;
    if (timeline_.is_counted) return run_key_ + packets_in_run_;
    const auto found = std::ranges::lower_bound(timeline_.ticks, mark.stamp);
    if (found == timeline_.ticks.end() || *found != mark.stamp)
      throw Error(Code::kInvalid, "its timestamps are not those that it had when it was probed");
    return found - timeline_.ticks.begin();
  }

  void decode(const AVPacket* packet) {
    const int result = decoder_.decode(packet, [this](const AVFrame& frame) { take(frame); });
    const bool is_excused = packet != nullptr && packet->pts == kLeading && errno != ENOMEM;
    if (result < 0 && !is_excused && !is_lost_) fail(result, damage());
  }

  void take(const AVFrame& frame) {
    if (frame.pts == kLeading || is_lost_) return;
    if (run_key_ > 0 && next_frame_ == run_key_ && frame.pts != kHidden)
      is_lost_ = frame.pts != run_key_ || frame.pict_type > AV_PICTURE_TYPE_I;
    if (is_lost_) return;
    if (is_damaged(frame)) fail(AVERROR_INVALIDDATA, damage());
    if (frame.pts < 0) return;
    const int64_t number = timeline_.is_counted ? next_frame_ : frame.pts;
    if (number < next_frame_)
      throw Error(Code::kInvalid, "its timestamps are out of order at frame {}", number);
    next_frame_ = number + 1;

    const Interval places = places_of(number);
    if (places.size() == 0) return;
    const size_t bytes = out_.size() / wanted_.size();
    const std::span<char> first = out_.subspan(places.begin * bytes, bytes);
    converter_.convert(frame, first);
    for (uint64_t place = places.begin + 1; place < places.end; ++place)
      std::ranges::copy(first, &out_[place * bytes]);
    note(places, Progress::kDone);
  }

  std::string damage() const { return fmt::format("it is damaged near frame {}", next_frame_); }

  const std::vector<uint32_t>& wanted_;
  const Timeline& timeline_;
  std::span<char> out_;
  VideoTrack track_;
  Decoder decoder_;
  Converter converter_;
  std::vector<Progress> progress_;  // Of each of `wanted_`.

  int64_t run_key_ = 0;
  int64_t packets_in_run_ = 0;
  int64_t next_frame_ = 0;                                 // After the last that came out.
  int64_t highest_ = std::numeric_limits<int64_t>::min();  // Of the stamps sent.
  bool is_packet_sent_ = false;                            // The track's current one.
  bool is_at_end_ = false;
  bool is_lost_ = false;
};

}  // namespace

void extract_frames(const Input& input, const Job& job, const Timeline& timeline,
                    std::span<char> out) {
  if (job.frames.back() >= timeline.ticks.size()) {
    throw Error(Code::kUsage, "frame {} is wanted, and the video has {}", job.frames.back(),
                timeline.ticks.size());
  }
  if (Extractor(input, job, timeline, out).extract(timeline.keyframes)) return;
  Extractor(input, job, timeline, out).extract({});
}

}  // namespace headrace::media::ffmpeg
