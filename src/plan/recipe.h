// A recipe says what to train on. docs/recipes.md is its reference.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace headrace {

inline constexpr uint64_t kLargestRecipeBytes = 16 * kMiB;
inline constexpr uint32_t kLongestRow = 1U << 22U;
inline constexpr uint32_t kLargestBatch = 1U << 20U;
inline constexpr uint32_t kMostLanes = 1U << 14U;
inline constexpr uint32_t kMostSources = 20'000;
inline constexpr uint32_t kMostPhases = 1'000;
// A run ends after this many rows, if nothing ends it sooner.
inline constexpr uint64_t kMostRows = uint64_t{1} << 56U;

enum class Packing : std::uint8_t { kConcat, kBestFit, kWhole };

std::string_view name_of(Packing packing);

// What must stay the same for a whole run.
struct Shuffle {
  uint64_t seed = 0;
  Packing packing = Packing::kBestFit;
  uint64_t block_tokens = 0;   // 0: sized to each source.
  uint64_t window_blocks = 0;  // Likewise.

  bool operator==(const Shuffle&) const = default;
};

struct Phase {
  uint64_t from_step = 0;
  uint64_t ramp_steps = 0;
  std::map<std::string, double> weights;  // Sources not named keep theirs.
  uint32_t seq_len = 0;                   // 0: as before.
  uint32_t global_batch = 0;              // Likewise.

  bool operator==(const Phase&) const = default;
};

struct Share {
  double weight = 1;
  uint64_t max_epochs = 0;  // 0: repeats without end.

  bool operator==(const Share&) const = default;
};

// What may be edited between a save and a resume, and decides the order.
struct Curriculum {
  uint32_t seq_len = 0;
  uint32_t global_batch = 0;
  uint32_t lanes = 256;
  std::map<std::string, Share> sources;
  std::vector<Phase> phases;  // By step.

  bool operator==(const Curriculum&) const = default;
};

struct Recipe {
  std::string origin;  // For messages.
  Shuffle shuffle;
  Curriculum curriculum;
  std::map<std::string, std::string> paths;  // By source, as written.
  std::optional<uint64_t> steps;
  std::optional<int64_t> pad_id;
};

// These throw kInvalid, naming the key and, in TOML, its line.
Recipe parse_toml_recipe(std::string_view text, const std::string& origin);
Recipe parse_json_recipe(std::string_view text, const std::string& origin);

// The parts of a recipe, which a saved state spells the same way.
Recipe read_recipe(const Field& root, std::string origin);
Shuffle read_shuffle(const Field& root);
// Reads all but the sources, which must be in `curriculum` already.
void read_schedule(const Field& root, Curriculum& curriculum);
double read_weight(const Field& field);

}  // namespace headrace
