// A sample of a media dataset: a key, and named parts. This is all that its layout in a row needs.
#pragma once

#include "media/facts.h"

namespace headrace::media {

enum class PartKind : std::uint8_t {
  kImage,  // The first three are Kind's.
  kVideo,
  kAudio,
  kText,
  kSubtitles,  // Text in cues.
  kActions,    // Token ids, perhaps in cues.
  kOther,
};

constexpr bool is_media(PartKind kind) { return kind <= PartKind::kAudio; }

// A timed stretch of a part's tokens. They follow those of the cue before it.
struct Cue {
  uint64_t start_us = 0;
  uint64_t end_us = 0;
  uint32_t tokens = 0;

  bool operator==(const Cue&) const = default;
};

struct Part {
  std::string name;  // As "jpg", "page1.txt" or a column's.
  PartKind kind = PartKind::kOther;
  uint64_t bytes = 0;
  // Of media that could not be probed, or text that could not be read: why. All below is then zero.
  std::string problem;
  Facts facts;
  // Without start or end tokens. Text has none if it was indexed with no tokenizer.
  uint32_t tokens = 0;
  std::vector<Cue> cues;  // By their starts.
};

struct Sample {
  std::string key;
  std::vector<Part> parts;
};

}  // namespace headrace::media
