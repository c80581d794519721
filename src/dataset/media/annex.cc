#include <charconv>

#include "dataset/media/records.h"

namespace headrace::media_index {
namespace {

constexpr size_t kHalfDigits = 16;

bool has_timeline(const media::Part& part) {
  return part.kind == media::PartKind::kVideo && part.problem.empty();
}

void append_digest(std::string& bytes, std::string_view hex) {
  for (const std::string_view half : {hex.substr(0, kHalfDigits), hex.substr(kHalfDigits)}) {
    uint64_t value = 0;
    std::from_chars(half.data(), half.data() + half.size(), value, 16);
    append_value(bytes, value);
  }
}

Annex read_annex(Cursor& in, const media::Part& part, const Location& location) {
  Annex annex;
  in.expect(part.tokens <= in.rest().size(), "a part lacks its tokens");
  annex.tokens.resize(part.tokens);
  for (uint32_t& id : annex.tokens) id = in.varint32(kLargestId);
  if (has_timeline(part)) annex.timeline = in.sized();
  if (location.is_copied) {
    annex.copy = in.take(part.bytes);
    return annex;
  }
  const auto high = in.fixed<uint64_t>();
  annex.digest = fmt::format("{:016x}{:016x}", high, in.fixed<uint64_t>());
  Cursor checksums = in.part(divide_up(part.bytes, kCheckedBytes) * sizeof(uint32_t));
  while (!checksums.rest().empty()) annex.checksums.push_back(checksums.fixed<uint32_t>());
  return annex;
}

}  // namespace

std::string encode_annexes(const Entry& entry) {
  std::string bytes;
  for (size_t i = 0; i < entry.annexes.size(); ++i) {
    const Annex& annex = entry.annexes[i];
    for (const uint32_t id : annex.tokens) append_varint(bytes, id);
    if (has_timeline(entry.sample.parts[i])) append_sized(bytes, annex.timeline);
    if (entry.locations[i].is_copied) {
      bytes += annex.copy;
      continue;
    }
    append_digest(bytes, annex.digest);
    for (const uint32_t checksum : annex.checksums) append_value(bytes, checksum);
  }
  return bytes;
}

void decode_annexes(Cursor bytes, Entry& entry) {
  entry.annexes.clear();
  for (size_t i = 0; i < entry.locations.size(); ++i)
    entry.annexes.push_back(read_annex(bytes, entry.sample.parts[i], entry.locations[i]));
  bytes.expect(bytes.rest().empty(), "an annex is not its sample's");
}

std::string pack_timeline(const media::Timeline& timeline) {
  std::string bytes;
  append_varint(bytes, timeline.tick_numerator);
  append_varint(bytes, timeline.tick_denominator);
  append_varint(bytes, timeline.is_counted ? 1 : 0);
  uint64_t last = 0;
  for (const int64_t tick : timeline.ticks) {
    append_varint(bytes, static_cast<uint64_t>(tick) - last);
    last = static_cast<uint64_t>(tick);
  }
  last = 0;
  for (const uint32_t frame : timeline.keyframes) {
    append_varint(bytes, frame - last);
    last = frame;
  }
  return bytes;
}

media::Timeline unpack_timeline(Cursor bytes, const media::Facts& facts) {
  media::Timeline timeline{.tick_numerator = bytes.varint32(),
                           .tick_denominator = bytes.varint32(),
                           .is_counted = bytes.varint(1) == 1};
  bytes.expect(timeline.tick_numerator > 0 && timeline.tick_denominator > 0 &&
                   facts.frames <= bytes.rest().size(),
               "a video lacks its timestamps");
  timeline.ticks.reserve(facts.frames);
  uint64_t last = 0;
  for (uint32_t frame = 0; frame < facts.frames; ++frame) {
    last += bytes.varint();
    const auto tick = static_cast<int64_t>(last);
    bytes.expect(frame == 0 || tick >= timeline.ticks.back(), "a video's timestamps fall");
    timeline.ticks.push_back(tick);
  }
  uint32_t frame = 0;
  for (uint32_t i = 0; i < facts.keyframes; ++i) {
    frame += bytes.varint32(facts.frames - 1 - frame);
    bytes.expect(i == 0 || frame > timeline.keyframes.back(), "a video's keyframes repeat");
    timeline.keyframes.push_back(frame);
  }
  return timeline;
}

}  // namespace headrace::media_index
