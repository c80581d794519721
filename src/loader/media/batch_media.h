// What a batch has beside its tokens when its run has media.
#pragma once

#include "base/buffer_pool.h"
#include "loader/mask.h"
#include "media/elements.h"

namespace headrace {

// One image, one window of a video, or one of a sound.
struct Item {
  uint32_t element = 0;
  std::string field;
  Interval columns;  // Those that stand for it, without its boundaries, from its segment's start.
  Interval time_us;
  media::Job job;
  std::string hash;
  uint32_t number = 0;  // Among its kind's results.
  Interval slot;        // In the batch's buffer. A replacement may not fill it.
  Duration decode_time{};
  bool is_from_node = false;
  bool was_late = false;  // A node was asked, and did not deliver.
};

struct PlacedCue {
  uint32_t item = 0;  // Among its sample's.
  std::string field;
  media::Modality modality = media::Modality::kText;
  Interval columns;
  Interval time_us;  // From the start of its item.
};

// Columns that have one modality, and are one text, cue or item.
struct Block {
  media::Modality modality = media::Modality::kPadding;
  uint32_t length = 0;
  bool is_bidirectional = false;
};

// The sample in one segment of a media source.
struct PlacedSample {
  uint32_t row = 0;
  uint32_t start = 0;
  uint32_t source = 0;
  uint64_t planned = 0;
  uint64_t document = 0;  // Not the planned one if that was replaced.
  std::string key;
  bool is_masked = false;  // Its tokens are padding, and its items zeros.
  bool is_shortened = false;
  std::vector<Item> items;
  std::vector<PlacedCue> cues;
  std::vector<std::pair<std::string, std::string>> kept;  // Parts, by name.

  std::vector<uint32_t> ids;
  Mask loss;  // From position 0.
  std::vector<Block> blocks;
};

// The results of one kind, if they are one array.
struct Stack {
  uint64_t offset = 0;
  uint64_t count = 0;
  media::Job shape;
  bool is_by_row = false;  // Then a row with no such item has zeros.
};

// Like the segments, it describes the whole rows even where the batch's values are a slice.
struct BatchMedia {
  std::vector<PlacedSample> samples;  // By row and column.

  // The results of all images, then of all videos, then of all sounds.
  Buffer buffer;
  uint64_t bytes = 0;
  std::array<std::optional<Stack>, 3> stacks;  // By kind.
  uint64_t kept_bytes = 0;

  unsigned threads = 0;  // That decode.

  std::vector<uint8_t> modalities;  // [rows, seq_len]
  // [2, rows, seq_len]: the first and the last column of its own block that a token attends to.
  std::vector<int32_t> reach;
  // Bit b of entry a: whether modality a attends to earlier tokens of b in its segment.
  std::array<uint8_t, media::kModalities> sees{};
};

}  // namespace headrace
