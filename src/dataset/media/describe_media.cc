#include "dataset/media/describe_media.h"

#include <nlohmann/json.hpp>

namespace headrace {
namespace {

using media::PartKind;

double seconds(uint64_t time_us) { return static_cast<double>(time_us) / media::kSecond; }

void add_facts(const OpenSample& sample, size_t number, Json& result) {
  const media::Part& part = sample.sample().parts[number];
  const media::Facts& facts = part.facts;
  if (part.kind != PartKind::kAudio)
    result.update({{"height", facts.size.height}, {"width", facts.size.width}});
  if (part.kind != PartKind::kImage) {
    result.update({{"seconds", seconds(facts.duration_us)},
                   {"rate", facts.rate},
                   {"channels", facts.channels}});
  }
  if (part.kind != PartKind::kVideo) return;
  const media::Timeline timeline = sample.timeline(number);
  std::vector<double> times(facts.frames);
  for (uint32_t frame = 0; frame < facts.frames; ++frame)
    times[frame] = seconds(timeline.time_us(frame));
  result.update({{"times", times}, {"keyframes", timeline.keyframes}});
}

void add_tokens(const media::Part& part, Json& result) {
  result["tokens"] = part.tokens;
  if (part.kind == PartKind::kText) return;
  Json& cues = result["cues"] = Json::array();
  for (const media::Cue& cue : part.cues) {
    cues.push_back(
        {{"start", seconds(cue.start_us)}, {"end", seconds(cue.end_us)}, {"tokens", cue.tokens}});
  }
}

}  // namespace

Json describe(const MediaDataset& dataset) {
  const MediaManifest& manifest = dataset.manifest();
  return {{"kind", "media"},
          {"place", dataset.place().typed()},
          {"documents", manifest.samples},
          {"tokens", manifest.tokens},
          {"stored_bytes", manifest.stored_bytes},
          {"files", manifest.files},
          {"skipped", manifest.skipped},
          {"checksums", true},
          {"fingerprint", manifest.fingerprint},
          {"tokenizer", manifest.tokenizer ? as_json(*manifest.tokenizer) : Json()},
          {"prefix_ids", manifest.prefix},
          {"suffix_ids", manifest.suffix},
          {"parts", parts_json(manifest)}};
}

Json describe_parts(const OpenSample& sample) {
  Json parts = Json::array();
  for (const media::Part& part : sample.sample().parts) {
    Json one = {{"name", part.name},
                {"kind", kPartKindNames.at(static_cast<size_t>(part.kind))},
                {"bytes", part.bytes}};
    if (!part.problem.empty()) {
      one["problem"] = part.problem;
    } else if (is_media(part.kind)) {
      add_facts(sample, parts.size(), one);
    } else if (part.kind != PartKind::kOther) {
      add_tokens(part, one);
    }
    parts.push_back(std::move(one));
  }
  return parts;
}

}  // namespace headrace
