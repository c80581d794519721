// A sample as a contract lays it out: texts, items and cues, one after another. Lengths and the
// places where it may be cut do not depend on the key, so the plan needs none.
#pragma once

#include "media/contract.h"
#include "media/sample.h"

namespace headrace::media {

// A sample's length counts as this if it is more, and it cannot be read.
inline constexpr uint32_t kLongestSample = (1U << 24U) - 1;
inline constexpr uint64_t kMostWindows = 16'384;

struct Element {
  // In place of a part: the ids that start and end a sample, or padding.
  static constexpr uint32_t kStart = ~0U;
  static constexpr uint32_t kEnd = ~1U;
  static constexpr uint32_t kNoPart = ~2U;

  bool is_item() const { return modality >= Modality::kImage && modality <= Modality::kAudio; }
  Kind kind() const {
    return static_cast<Kind>(static_cast<uint8_t>(modality) -
                             static_cast<uint8_t>(Modality::kImage));
  }

  Modality modality = Modality::kPadding;
  uint32_t part = kNoPart;
  uint32_t first_token = 0;  // Among its part's.
  uint32_t tokens = 0;       // Between its boundaries.
  uint32_t length = 0;       // With them, and its padding.
  bool is_glued = false;     // To the element before it.
  bool is_cue = false;
  Interval time_us;  // Of an item, its window in the clip. Of a cue, from its window's start.
  Size size;         // Of a picture's result.
  uint32_t frames = 0;
  uint64_t samples = 0;
  uint64_t key = 0;
};

// A stretch of an element's tokens.
struct Span {
  enum Role : std::uint8_t { kBegin, kBody, kEnd, kPadding };

  uint32_t element = 0;
  Role role = kBody;
  Interval tokens;       // In the sample.
  uint64_t skipped = 0;  // Of the role's own, before them.
  bool has_loss = false;
};

// `contract` must have its `begin` and `end`. Replaces what `elements` holds.
void lay_out(const Contract& contract, const Sample& sample, uint64_t key,
             std::vector<Element>& elements);

uint32_t length_of(std::span<const Element> elements);

// Those that cover `tokens`, as far as the sample goes. None is empty.
std::vector<Span> spans_of(const Contract& contract, const Sample& sample,
                           std::span<const Element> elements, Interval tokens);

// The lengths of the pieces that `tokens` are cut into for rows of `row`. Throws kInvalid if an
// item with its cues is longer.
std::vector<uint32_t> cut(const Contract& contract, std::span<const Element> elements,
                          Interval tokens, uint32_t row);

// Shortens texts, the last first, to a length of `row`. False if that is not enough.
bool shorten(const Contract& contract, std::vector<Element>& elements, uint32_t row);

// Which kind of batch it belongs in, below `contract.groups()`.
uint32_t group_of(const Contract& contract, const Sample& sample,
                  std::span<const Element> elements);

// Whether `name` matches one of `patterns`, in any letter case.
bool matches(std::span<const std::string> patterns, const std::string& name);

}  // namespace headrace::media
