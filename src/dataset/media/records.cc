#include "dataset/media/records.h"

namespace headrace::media_index {
namespace {

using media::PartKind;

constexpr uint64_t kLargestFileBytes = uint64_t{1} << 56U;
// In a part's first byte, above its kind.
constexpr unsigned kHasProblem = 8;
// In a location's first byte, above its codec.
constexpr unsigned kIsStored = 4;
constexpr unsigned kIsCopied = 8;

void append_facts(std::string& bytes, PartKind kind, const media::Facts& facts) {
  if (kind != PartKind::kAudio) {
    append_varint(bytes, facts.size.height);
    append_varint(bytes, facts.size.width);
  }
  if (kind == PartKind::kVideo) {
    append_varint(bytes, facts.frames);
    append_varint(bytes, facts.keyframes);
  }
  if (kind != PartKind::kImage) {
    append_varint(bytes, facts.duration_us);
    append_varint(bytes, facts.rate);
    append_varint(bytes, facts.channels);
  }
}

void read_facts(Cursor& in, PartKind kind, media::Facts& facts) {
  if (kind != PartKind::kAudio) {
    facts.size.height = in.varint32(media::kLongestSide);
    facts.size.width = in.varint32(media::kLongestSide);
    in.expect(facts.size.pixels() > 0 && facts.size.pixels() <= media::kMostImagePixels,
              "a picture has an impossible size");
  }
  if (kind == PartKind::kVideo) {
    facts.frames = in.varint32(media::kMostFrames);
    facts.keyframes = in.varint32(facts.frames);
    in.expect(facts.frames > 0, "a video has no frames");
  }
  if (kind != PartKind::kImage) {
    facts.duration_us = in.varint(media::kLongestClip);
    facts.rate = in.varint32(media::kHighestRate);
    facts.channels = in.varint32(media::kMostChannels);
    in.expect(kind == PartKind::kVideo || (facts.rate > 0 && facts.channels > 0),
              "a sound has no rate or no channels");
  }
}

void read_cues(Cursor& in, media::Part& part) {
  part.cues.resize(in.count());
  uint64_t start_us = 0;
  uint64_t tokens = 0;
  for (media::Cue& cue : part.cues) {
    start_us += in.varint(media::kLongestClip - start_us);
    cue.start_us = start_us;
    cue.end_us = start_us + in.varint(media::kLongestClip - start_us);
    cue.tokens = in.varint32();
    tokens += cue.tokens;
  }
  in.expect(part.cues.empty() || tokens == part.tokens, "a part's cues do not add up to it");
}

bool may_have_cues(PartKind kind) {
  return kind == PartKind::kSubtitles || kind == PartKind::kActions;
}

void read_part(Cursor& in, media::Part& part) {
  const unsigned first = in.varint32(2 * kHasProblem - 1);
  part.kind = static_cast<PartKind>(first % kHasProblem);
  in.expect(part.kind <= PartKind::kOther, "a part is of no known kind");
  part.name = in.sized();
  part.bytes = in.varint(kLargestFileBytes);
  part.problem.clear();
  part.facts = {};
  part.tokens = 0;
  part.cues.clear();
  if (first >= kHasProblem) {
    part.problem = in.sized();
    in.expect(!part.problem.empty(), "a problem has no text");
  } else if (is_media(part.kind)) {
    read_facts(in, part.kind, part.facts);
  } else if (part.kind != PartKind::kOther) {
    part.tokens = in.varint32(kLargestId);
    if (may_have_cues(part.kind)) read_cues(in, part);
  }
}

void append_location(std::string& bytes, const Location& location) {
  append_varint(bytes, static_cast<unsigned>(location.codec) |
                           (location.is_stored ? kIsStored : 0) |
                           (location.is_copied ? kIsCopied : 0));
  append_sized(bytes, location.spelling);
  if (!location.is_stored) return;
  append_sized(bytes, location.version);
  append_varint(bytes, location.range.begin);
  if (location.codec == Codec::kNone) return;
  append_varint(bytes, location.range.size());
  append_varint(bytes, location.unpacked_bytes);
  append_varint(bytes, location.offset);
}

Location read_location(Cursor& in, const media::Part& part) {
  const unsigned first = in.varint32(2 * kIsCopied - 1);
  Location location{.is_stored = (first & kIsStored) != 0,
                    .is_copied = (first & kIsCopied) != 0,
                    .codec = static_cast<Codec>(first % kIsStored),
                    .spelling = std::string(in.sized())};
  in.expect(location.is_stored || location.is_copied, "a part lies nowhere");
  if (!location.is_stored) return location;
  location.version = in.sized();
  const uint64_t begin = in.varint(kLargestFileBytes);
  const bool is_packed = location.codec != Codec::kNone;
  location.range = {begin, begin + (is_packed ? in.varint(2 * kLargestPageBytes) : part.bytes)};
  if (!is_packed) return location;
  in.expect(!location.is_copied, "a copy is compressed");
  location.unpacked_bytes = in.varint(kLargestPageBytes);
  location.offset = in.varint(location.unpacked_bytes);
  in.expect(part.bytes <= location.unpacked_bytes - location.offset, "a part outgrows its page");
  return location;
}

bool stays_inside(const std::string& path) {
  return !path.starts_with('/') && ("/" + path + "/").find("/../") == std::string::npos;
}

}  // namespace

void append_part(std::string& bytes, const media::Part& part) {
  append_varint(bytes, static_cast<unsigned>(part.kind) | (part.problem.empty() ? 0 : kHasProblem));
  append_sized(bytes, part.name);
  append_varint(bytes, part.bytes);
  if (!part.problem.empty() || part.kind == PartKind::kOther) return;
  if (is_media(part.kind)) {
    append_facts(bytes, part.kind, part.facts);
    return;
  }
  append_varint(bytes, part.tokens);
  if (may_have_cues(part.kind)) append_varint(bytes, part.cues.size());
  uint64_t start_us = 0;
  for (const media::Cue& cue : part.cues) {
    append_varint(bytes, cue.start_us - start_us);
    append_varint(bytes, cue.end_us - cue.start_us);
    append_varint(bytes, cue.tokens);
    start_us = cue.start_us;
  }
}

void GroupEncoder::add(const Entry& entry, uint64_t annex_bytes) {
  if (holders_.empty() || holders_.back() != entry.holder) holders_.push_back(entry.holder);
  std::string record;
  append_sized(record, entry.sample.key);
  append_varint(record, entry.sample.parts.size());
  for (const media::Part& part : entry.sample.parts) {
    append_part(record, part);
    if (!part.problem.empty()) append_sized(record, part.problem);
  }
  append_varint(record, holders_.size() - 1);
  append_varint(record, entry.row);
  for (const Location& location : entry.locations) append_location(record, location);
  append_varint(records_, annex_bytes);
  append_sized(records_, record);
}

std::string GroupEncoder::take() {
  std::string group;
  append_varint(group, holders_.size());
  for (const Holder& holder : holders_) {
    append_varint(group, static_cast<unsigned>(holder.container));
    append_sized(group, holder.path);
  }
  group += records_;
  holders_.clear();
  records_.clear();
  return group;
}

GroupDecoder::GroupDecoder(Cursor group) : rest_(group), record_(rest_.part(0)) {
  holders_.resize(rest_.varint(kGroupSamples));
  for (auto& [container, path] : holders_) {
    container = static_cast<Container>(rest_.varint(static_cast<unsigned>(Container::kParquet)));
    path = rest_.sized();
  }
}

void GroupDecoder::next() {
  annex_ = {annex_.end, annex_.end + rest_.varint(kLargestFileBytes)};
  record_ = rest_.part(rest_.varint());
}

void GroupDecoder::read(media::Sample& sample) {
  sample.key = record_.sized();
  const size_t parts = record_.count();
  record_.expect(parts > 0 && parts <= kMostParts, "a sample has no parts, or too many");
  sample.parts.resize(parts);
  for (media::Part& part : sample.parts) read_part(record_, part);
}

void GroupDecoder::read_located(Entry& entry) {
  read(entry.sample);
  const uint64_t holder = record_.varint();
  record_.expect(holder < holders_.size(), "a sample lies in no file");
  entry.holder.container = holders_[holder].first;
  entry.holder.path = holders_[holder].second;
  entry.row = record_.varint();
  entry.locations.clear();
  for (const media::Part& part : entry.sample.parts) {
    entry.locations.push_back(read_location(record_, part));
    record_.expect(entry.holder.container != Container::kFolder ||
                       stays_inside(entry.member(entry.locations.size() - 1)),
                   "a file lies outside its folder");
  }
}

}  // namespace headrace::media_index
