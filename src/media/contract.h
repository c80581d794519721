// A source's segment contract: how its media is transformed, and how each modality stands in a row.
// docs/media.md is the reference.
#pragma once

#include <array>
#include <optional>

#include "media/job.h"

namespace headrace::media {

enum class Modality : std::uint8_t { kPadding, kText, kImage, kVideo, kAudio, kAction };
inline constexpr size_t kModalities = 6;
inline constexpr size_t kMostAspects = 64;
// Fractions are counted in parts of this.
inline constexpr uint64_t kUnit = uint64_t{1} << 20U;

std::string_view name_of(Modality modality);
constexpr Modality modality_of(Kind kind) {
  return static_cast<Modality>(static_cast<uint8_t>(kind) + static_cast<uint8_t>(Modality::kImage));
}

// What surrounds an item, a text or a cue in its row.
struct Framing {
  std::vector<uint32_t> begin;
  std::vector<uint32_t> end;
  uint32_t token_id = 0;  // Stands for each token of an item.
  uint32_t pad_to = 1;    // Padding follows, up to a multiple of this.
  bool has_loss = false;
  bool has_boundary_loss = false;
  bool is_bidirectional = false;
  uint8_t sees = 0xff;  // A bit for each modality.
};

enum class Crop : std::uint8_t { kCenter, kRandom, kRandomResized, kNone };

// Of an image, or of a video's frames.
struct PictureRule {
  // The result has the one of these that is nearest in shape. With none it keeps its own shape, in
  // whole patches and within `max_pixels`.
  std::vector<Size> sizes;
  uint64_t max_pixels = 0;
  Crop crop = Crop::kCenter;
  uint32_t resize = 0;  // The shorter side before the crop. 0: just enough.
  std::array<uint64_t, 2> scale{kUnit * 2 / 25, kUnit};
  std::array<uint64_t, 2> ratio{kUnit * 3 / 4, kUnit * 4 / 3};
  uint64_t flip = 0;
  Filter filter = Filter::kBilinear;
  uint32_t tokens = 0;
  uint32_t patch = 0;  // In place of `tokens`: the side of a token's square.
};

enum class Windows : std::uint8_t { kRandom, kFirst, kCenter, kAll };

struct WindowRule {
  uint64_t length_us = 0;  // 0: the whole clip.
  Windows which = Windows::kRandom;
};

struct VideoRule {
  PictureRule picture;
  WindowRule window;
  uint32_t frames = 8;  // With `fps`, the most.
  uint64_t fps = 0;     // A fraction.
  bool samples_randomly = false;
  bool has_sound = false;
};

struct AudioRule {
  WindowRule window;
  uint32_t rate = 16'000;
  uint32_t channels = 1;
  uint32_t tokens = 0;
  uint64_t tokens_per_second = 0;  // A fraction, in place of `tokens`.
};

struct Contract {
  std::optional<PictureRule> image;
  std::optional<VideoRule> video;
  std::optional<AudioRule> audio;
  std::array<Framing, kModalities> framings;
  // Around a sample. By default the tokenizer's own.
  std::optional<std::vector<uint32_t>> begin;
  std::optional<std::vector<uint32_t>> end;

  // Patterns for the names of a sample's parts.
  std::optional<std::vector<std::string>> fields;  // Those that its row holds, in order.
  std::optional<std::vector<std::string>> keep;    // Those that are delivered as they are stored.
  std::vector<std::string> no_loss;

  // Of the run.
  std::optional<uint32_t> row_tokens;  // If each sample has a row of its own. It may be 0.
  bool is_by_modality = false;
  bool is_by_aspect = false;

  const Framing& framing(Modality modality) const {
    return framings.at(static_cast<size_t>(modality));
  }
  bool declares(Kind kind) const;
  // How many kinds of batch its buckets have.
  uint32_t groups() const;
  uint32_t aspects() const;
  // The shape of all of a kind's results in one batch, as text. Empty if they may differ.
  std::string common_shape(Kind kind) const;
  // Whether each row is one sample, and what it should have is one item of that kind.
  bool expects_one_in_a_row(Kind kind) const;
  // A digest of all that decides the batch order.
  std::string measure() const;
};

// Each of `tables` is like a recipe's [media], and a later one's keys replace an earlier one's.
Contract read_contract(std::span<const Field> tables, std::optional<uint32_t> row_tokens);

// The one text that spells those tables, and the run's part of `contract`.
std::string encode_contract(std::span<const Field> tables, const Contract& contract);
// `text`, with the length of row that `like` has.
std::string with_row_of(std::string_view like, std::string_view text);
Contract decode_contract(std::string_view text);

}  // namespace headrace::media
