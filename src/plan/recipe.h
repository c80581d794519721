// A recipe says what to train on. docs/recipes.md is its reference.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "plan/selection.h"

namespace headrace {

inline constexpr uint64_t kLargestRecipeBytes = 16 * kMiB;
inline constexpr uint32_t kLongestRow = 1U << 22U;
inline constexpr uint32_t kLargestBatch = 1U << 20U;
inline constexpr uint32_t kMostLanes = 1U << 14U;
inline constexpr uint32_t kMostSources = 20'000;
inline constexpr uint32_t kMostPhases = 1'000;
inline constexpr uint32_t kMostBuckets = 64;
inline constexpr uint32_t kMostGroups = 512;
inline constexpr uint32_t kLargestBalanceGroup = 1U << 14U;
// A run ends after this many rows, if nothing ends it sooner.
inline constexpr uint64_t kMostRows = uint64_t{1} << 56U;

// With kSample each document is a row by itself, which the plan sees as lengths of 1 in rows of 1.
enum class Packing : std::uint8_t { kConcat, kBestFit, kWhole, kBucket, kSample };

std::string_view name_of(Packing packing);

struct Buckets {
  uint32_t most = 8;              // How many lengths may be chosen, if none are given.
  std::vector<uint32_t> lengths;  // Rising.
  bool one_per_row = false;
  // What else all the rows of a batch have in common.
  bool is_by_source = false;
  bool is_by_modality = false;
  bool is_by_aspect = false;
  uint32_t groups = 1;  // See Traits. Each has a bucket of each length.

  bool is_keyed() const { return is_by_source || is_by_modality || is_by_aspect; }
  std::vector<std::string> keys() const;
  bool operator==(const Buckets&) const = default;
};

// What must stay the same for a whole run.
struct Shuffle {
  uint64_t seed = 0;
  Packing packing = Packing::kBestFit;
  uint64_t block_tokens = 0;   // 0: sized to each source.
  uint64_t window_blocks = 0;  // Likewise.
  Buckets buckets;

  bool has_buckets() const { return packing == Packing::kBucket || buckets.is_keyed(); }
  bool operator==(const Shuffle&) const = default;
};

struct LongDocuments {
  uint64_t min_length = 0;
  double weight = 1;
  std::vector<std::string> sources;  // Sorted. Empty for all.

  bool operator==(const LongDocuments&) const = default;
};

struct Phase {
  uint64_t from_step = 0;
  uint64_t ramp_steps = 0;
  std::map<std::string, double> weights;  // Sources not named keep theirs.
  uint32_t seq_len = 0;                   // 0: as before.
  uint32_t global_batch = 0;              // Likewise.
  uint32_t balance = 0;                   // Likewise.
  std::optional<LongDocuments> long_documents;

  bool operator==(const Phase&) const = default;
};

struct Share {
  double weight = 1;
  uint64_t max_epochs = 0;  // 0: repeats without end.
  Filter filter;

  bool operator==(const Share&) const = default;
};

// What may be edited between a save and a resume, and decides the order.
struct Curriculum {
  uint32_t seq_len = 0;
  uint32_t global_batch = 0;
  uint32_t lanes = 256;
  std::map<std::string, Share> sources;
  std::vector<Phase> phases;  // By step.
  uint32_t balance = 1;
  std::optional<LongDocuments> long_documents;

  bool operator==(const Curriculum&) const = default;
};

// A list of documents that the recipe names, and that its reader has still to fill in.
struct ListFile {
  std::string source;
  bool is_included = false;
  std::string path;
};

struct Recipe {
  std::string origin;  // For messages.
  Shuffle shuffle;
  Curriculum curriculum;
  std::map<std::string, std::string> paths;  // By source, as written.
  std::optional<uint64_t> steps;
  std::optional<int64_t> pad_id;
  std::vector<Interval> skips;  // Steps; sorted, and apart.
  std::vector<ListFile> list_files;
  // How many damaged segments a rank may mask. None: the first is an error.
  std::optional<uint64_t> error_budget;
  // By source, for those that may be media. See media::encode_contract.
  std::map<std::string, std::string> contracts;
  uint64_t replace_budget = 100;  // Of samples that cannot be decoded, for each rank.
};

// Of the source called `name`.
Selection selection_of(const std::string& name, const Filter& filter,
                       const std::optional<LongDocuments>& long_documents);

// These throw kInvalid, naming the key and, in TOML, its line.
Recipe parse_toml_recipe(std::string_view text, const std::string& origin);
Recipe parse_json_recipe(std::string_view text, const std::string& origin);

// The parts of a recipe, which a saved state spells the same way.
Recipe read_recipe(const Field& root, std::string origin);
Shuffle read_shuffle(const Field& root, Packing usual = Packing::kBestFit);
// Reads all but the sources, which must be in `curriculum` already.
void read_schedule(const Field& root, Packing packing, Curriculum& curriculum);
double read_weight(const Field& field);
void read_length_limits(const Field& source, Filter& filter);
std::vector<uint32_t> read_bucket_lengths(const Field& field);
// Refuses what a run with buckets of these lengths, if they are known, cannot do.
void check_buckets(const Field& root, const Shuffle& shuffle, const std::vector<uint32_t>& lengths,
                   const Curriculum& curriculum);
std::vector<Interval> read_skips(const Field& root);

}  // namespace headrace
