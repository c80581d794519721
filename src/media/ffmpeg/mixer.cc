#include "media/ffmpeg/mixer.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/vectorized.h"

namespace headrace::media::ffmpeg {
namespace {

using Weights = std::array<float, kMostChannels>;

constexpr float kHalfPower = 0.70710678F;
constexpr uint64_t kFronts = AV_CH_FRONT_LEFT | AV_CH_FRONT_RIGHT;
constexpr uint64_t kLefts = AV_CH_FRONT_LEFT | AV_CH_BACK_LEFT | AV_CH_SIDE_LEFT |
                            AV_CH_FRONT_LEFT_OF_CENTER | AV_CH_TOP_FRONT_LEFT | AV_CH_TOP_BACK_LEFT;
constexpr uint64_t kRights = AV_CH_FRONT_RIGHT | AV_CH_BACK_RIGHT | AV_CH_SIDE_RIGHT |
                             AV_CH_FRONT_RIGHT_OF_CENTER | AV_CH_TOP_FRONT_RIGHT |
                             AV_CH_TOP_BACK_RIGHT;

float share(uint64_t place, size_t side) {
  if ((place & (AV_CH_LOW_FREQUENCY | (side == 0 ? kRights : kLefts))) != 0) return 0;
  return (place & kFronts) != 0 ? 1 : kHalfPower;
}

// Channels with no places take the sides in turn.
void add_side(const AVChannelLayout& layout, size_t side, Weights& weights) {
  const bool has_places = layout.order == AV_CHANNEL_ORDER_NATIVE;
  uint64_t places = has_places ? layout.u.mask : 0;
  for (int channel = 0; channel < layout.nb_channels; ++channel, places &= places - 1) {
    const uint64_t in_turn = channel % 2 == 0 ? AV_CH_FRONT_LEFT : AV_CH_FRONT_RIGHT;
    weights[channel] +=
        share(places != 0 ? uint64_t{1} << std::countr_zero(places) : in_turn, side);
  }
}

Weights weights_for(const AVChannelLayout& layout, size_t target, size_t targets) {
  Weights weights{};
  const auto sources = static_cast<size_t>(layout.nb_channels);
  if (sources == 1 || sources == targets || targets > 2) {
    weights[sources == 1 ? 0 : target] = 1;
    return weights;
  }
  add_side(layout, target, weights);
  if (targets == 1) add_side(layout, 1, weights);
  const std::span used = std::span(weights).first(sources);
  float total = 0;
  for (const float weight : used) total += weight;
  for (float& weight : used) weight = total > 0 ? weight / total : 0;
  return weights;
}

template <typename Sample>
void add(const uint8_t* bytes, size_t step, size_t first, float weight, std::span<float> out) {
  const Sample* in = reinterpret_cast<const Sample*>(bytes) + first;
  constexpr float kZero = std::is_unsigned_v<Sample> ? 128 : 0;
  if constexpr (std::is_integral_v<Sample>)
    weight /= static_cast<float>(uint64_t{1} << ((8 * sizeof(Sample)) - 1));
  vectorized([=] {
    const auto loop = [=](auto stride) {
      for (size_t at = 0; at < out.size(); ++at)
        out[at] += (static_cast<float>(in[at * stride]) - kZero) * weight;
    };
    if (step == 1) {
      loop(std::integral_constant<size_t, 1>());
    } else if (step == 2) {
      loop(std::integral_constant<size_t, 2>());
    } else {
      loop(step);
    }
  });
}

auto adder_for(AVSampleFormat packed) {
  switch (packed) {
    case AV_SAMPLE_FMT_U8:
      return add<uint8_t>;
    case AV_SAMPLE_FMT_S16:
      return add<int16_t>;
    case AV_SAMPLE_FMT_S32:
      return add<int32_t>;
    case AV_SAMPLE_FMT_S64:
      return add<int64_t>;
    case AV_SAMPLE_FMT_FLT:
      return add<float>;
    case AV_SAMPLE_FMT_DBL:
      return add<double>;
    default:
      throw Error(Code::kUnsupported, "its samples are of a type that this release does not know");
  }
}

}  // namespace

void mix(const AVFrame& frame, const Interval& samples, Channels& out) {
  const auto format = static_cast<AVSampleFormat>(frame.format);
  const AVSampleFormat packed = library().av_get_packed_sample_fmt(format);
  const auto adder = adder_for(packed);
  const auto sources = static_cast<size_t>(frame.ch_layout.nb_channels);
  for (size_t target = 0; target < out.size(); ++target) {
    out[target].resize(out[target].size() + samples.size());
    const std::span<float> added = std::span(out[target]).last(samples.size());
    const Weights weights = weights_for(frame.ch_layout, target, out.size());
    for (size_t source = 0; source < sources; ++source) {
      if (weights[source] == 0) continue;
      if (format == packed) {
        adder(frame.extended_data[0], sources, (samples.begin * sources) + source, weights[source],
              added);
      } else {
        adder(frame.extended_data[source], 1, samples.begin, weights[source], added);
      }
    }
  }
}

}  // namespace headrace::media::ffmpeg
