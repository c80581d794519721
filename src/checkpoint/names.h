// What the files of a checkpoint, and those beside it, are called. docs/formats.md has the picture.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace headrace::checkpoint {

inline constexpr std::string_view kManifestName = "checkpoint.json";
inline constexpr std::string_view kCommitsName = "commits";
inline constexpr std::string_view kHoldsName = "holds";
inline constexpr std::string_view kWorkName = "work";
inline constexpr std::string_view kSumsSuffix = ".sum";
inline constexpr std::string_view kOutcomeSuffix = ".outcome";
inline constexpr uint64_t kLastStep = (uint64_t{1} << 63) - 1;

// One try at saving one step. Its name is its folder's, and no other job has it.
struct Attempt {
  uint64_t step = 0;
  std::string run;      // As `new_run` gives.
  uint64_t number = 0;  // Of the run's tries at this step.

  std::string name() const;
  static std::optional<Attempt> named(std::string_view name);
};

std::string new_run();

// The files that hold the tensors under a key of the state: the key's own, if it is a plain word.
// It depends on nothing else, so all ranks agree.
std::string group_of(std::string_view key);
bool is_group(std::string_view group);

std::string shard_name(std::string_view group, uint32_t rank);
// What belongs to one rank alone, such as its random state.
std::string own_name(uint32_t rank);
std::string receipt_name(uint32_t rank);

// The number between `prefix` and `suffix`, if that is all of `name`.
std::optional<uint64_t> number_in(std::string_view name, std::string_view prefix,
                                  std::string_view suffix);

}  // namespace headrace::checkpoint
