#include "media/items.h"

#include <algorithm>
#include <ranges>

#include "base/random.h"
#include "media/views.h"

namespace headrace::media {
namespace {

// One from each equal stretch of the window: the frame that is being shown at a moment of it.
std::vector<uint32_t> choose_frames(const VideoRule& rule, const Element& item,
                                    const Timeline& timeline) {
  std::vector<uint32_t> frames(item.frames);
  const auto all = std::views::iota(0U, static_cast<uint32_t>(timeline.ticks.size()));
  for (uint64_t i = 0; i < frames.size(); ++i) {
    const uint64_t within =
        rule.samples_randomly ? scale_to(mix(derive(item.key, "frames"), i), kUnit) : kUnit / 2;
    const uint64_t time =
        item.time_us.begin +
        saturate(Uint128{item.time_us.size()} * ((i * kUnit) + within) / kUnit / frames.size());
    const auto later = std::ranges::partition_point(
        all, [&](uint32_t frame) { return timeline.time_us(frame) <= time; });
    frames[i] = static_cast<uint32_t>(std::max<ptrdiff_t>(later - all.begin(), 1) - 1);
  }
  return frames;
}

View view_of(const PictureRule& rule, const Element& item, const Part& part) {
  return choose_view(rule, part.facts.size.pixels() == 0 ? item.size : part.facts.size, item.size,
                     item.key);
}

uint64_t video_cost(const VideoRule& rule, const Element& item, const Part& part) {
  const Facts& facts = part.facts;
  const uint64_t group = divide_up(facts.frames, std::max(facts.keyframes, 1U));
  const uint64_t spanned =
      facts.duration_us == 0
          ? 0
          : saturate(Uint128{facts.frames} * item.time_us.size() / facts.duration_us);
  const uint64_t decoded = std::min(spanned + (rule.window.length_us == 0 ? 0 : group / 2),
                                    item.frames * ((group / 2) + 1));
  const Uint128 each =
      facts.size.pixels() + (Uint128{100} * part.bytes / std::max(facts.frames, 1U));
  return saturate(750'000 + (decoded * each) +
                  (Uint128{item.frames} * ((facts.size.pixels() / 2) + (3 * item.size.pixels()))));
}

}  // namespace

Job job_of(const Contract& contract, const Element& item, const Part& part,
           const Timeline& timeline) {
  Job job{.kind = item.kind()};
  if (job.kind == Kind::kImage && contract.image) {
    job.view = view_of(*contract.image, item, part);
  } else if (job.kind == Kind::kVideo && contract.video) {
    job.view = view_of(contract.video->picture, item, part);
    job.frames = choose_frames(*contract.video, item, timeline);
  } else if (contract.audio) {
    job.rate = contract.audio->rate;
    job.channels = contract.audio->channels;
    job.samples.begin = item.time_us.begin * job.rate / kSecond;
    job.samples.end = job.samples.begin + item.samples;
  }
  return job;
}

Job usual_job(const Contract& contract, Kind kind) {
  Job job{.kind = kind};
  const auto take_size = [&job](const PictureRule& rule) {
    job.view.window.size = rule.sizes.empty() ? Size() : rule.sizes.front();
  };
  if (kind == Kind::kImage && contract.image) take_size(*contract.image);
  if (kind == Kind::kVideo && contract.video) {
    take_size(contract.video->picture);
    job.frames.resize(contract.video->frames);
  }
  if (kind == Kind::kAudio && contract.audio) {
    job.channels = contract.audio->channels;
    job.samples.end = divide_up(contract.audio->window.length_us * contract.audio->rate, kSecond);
  }
  return job;
}

bool has_same_shape(const Job& one, const Job& other) {
  return one.view.window.size == other.view.window.size &&
         one.result_bytes() == other.result_bytes();
}

std::string problem_of(const Contract& contract, const Part& part) {
  WindowRule rule;
  if (part.kind == PartKind::kVideo && contract.video) rule = contract.video->window;
  if (part.kind == PartKind::kAudio && contract.audio) rule = contract.audio->window;
  if (rule.which != Windows::kAll || part.facts.duration_us <= kMostWindows * rule.length_us)
    return part.problem;
  return fmt::format("it has more than the {} windows that are the limit", kMostWindows);
}

uint64_t cost_of(const Contract& contract, const Element& item, const Part& part) {
  if (item.kind() == Kind::kImage) {
    return saturate(30'000 + (part.facts.size.pixels() / 2) + (Uint128{5} * part.bytes) +
                    (Uint128{3} * item.size.pixels()));
  }
  if (item.kind() == Kind::kVideo && contract.video) return video_cost(*contract.video, item, part);
  const uint64_t stored = item.time_us.size() * part.facts.rate / kSecond * part.facts.channels;
  return 400'000 + (8 * stored) + (10 * item.samples);
}

}  // namespace headrace::media
