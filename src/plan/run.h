// A run is everything that decides its batches: the shuffle, the facts about each source, and the
// history of edits. With a step it is the loader's state. Cursors are never stored; they follow.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/recipe.h"

namespace headrace {

// Versions the batch order and the state's layout together. A release that changes what any run
// yields must raise it, and keep the old order for old states.
inline constexpr uint64_t kOrderVersion = 1;

inline constexpr uint64_t kLargestStateBytes = 256 * kMiB;

// What one epoch of a source holds.
struct EpochSize {
  uint64_t tokens = 0;
  std::vector<uint64_t> rows;  // By bucket; one number with any other packing.

  uint64_t all_rows() const;
};

struct SourceFacts {
  uint64_t documents = 0;
  uint64_t tokens = 0;
  std::string content;        // The dataset's fingerprint.
  std::string tokenizer;      // Its hash; empty if the dataset names none.
  std::string place;          // Where it was last seen. It decides nothing.
  std::string chat_template;  // Its hash; empty if the dataset has none.
  // Epochs that had to be counted, by Treatment::key. Those that the run's past depends on are
  // saved, so that a later recipe can drop the source, files and all.
  std::map<uint64_t, EpochSize> counts;

  // Of media, whose `tokens` are estimated from a sample.
  std::string contract;       // Its transforms may change from one resume to the next.
  std::string measure;        // The digest of what may not.
  uint64_t block_tokens = 0;  // About those in a stretch that is worth reading at once.

  bool is_media() const { return !contract.empty(); }
};

struct Edit {
  uint64_t from_step = 0;
  Curriculum curriculum;
};

struct Run {
  Shuffle shuffle;
  // Unless the recipe gives one. It is settled at the start, so that no later source changes it.
  uint32_t pad_id = 0;
  // Every source that the run has had. A source's number is its place in this order.
  std::map<std::string, SourceFacts> sources;
  std::vector<Edit> edits;  // By step; the first is from step 0.
  // Given or chosen at the start. Empty unless it has buckets.
  std::vector<uint32_t> bucket_lengths;
  // Steps that are left out; sorted, and apart. The others keep their numbers and their rows.
  std::vector<Interval> skips;
  std::vector<Interval> called_skips;  // Those of them that no recipe asked for.

  // `step`, or the first after it that is not skipped.
  uint64_t first_unskipped(uint64_t step) const;
  uint64_t skipped_before(uint64_t step) const;
};

struct State {
  Run run;
  uint64_t step = 0;  // The next one to be consumed.
};

// `sources` has the facts of the recipe's sources. Refuses ones with different tokenizers or
// chat templates.
Run start_run(const Recipe& recipe, std::map<std::string, SourceFacts> sources);

// The run that equals `saved` before its step and follows `fresh`, a started run, from there on.
// Throws kState, naming what changed, if the two cannot be joined.
Run resume_run(const State& saved, const Run& fresh);

std::string encode_state(const Run& run, uint64_t step);
// For people: as a recipe spells it, with lists of documents by their size and a hash, and no
// places.
Json describe_run(const Run& run);
// Throws kState.
State decode_state(std::string_view text, const std::string& origin);

}  // namespace headrace
