#include "plan/treatment.h"

#include <algorithm>

namespace headrace {
namespace {

// A token of media stands for far more bytes than one of text, so its windows are as small as
// packing allows. But each counted window is remembered.
constexpr uint64_t kLeastBlockRows = 8;
constexpr uint64_t kMostCountedBlocks = uint64_t{1} << 18U;
constexpr uint64_t kLongestBlockTokens = uint64_t{1} << 24U;

}  // namespace

Treatment treatment_of(const Run& run, const SourceFacts& facts, uint32_t seq_len,
                       Selection selection) {
  Treatment treatment{run.shuffle, seq_len, std::move(selection)};
  Shuffle& shuffle = treatment.shuffle;
  shuffle.buckets.lengths = run.bucket_lengths;
  if (!facts.is_media()) return treatment;
  if (shuffle.packing == Packing::kConcat || shuffle.packing == Packing::kBestFit)
    shuffle.packing = Packing::kWhole;
  if (shuffle.block_tokens != 0) return treatment;
  shuffle.block_tokens = std::min(
      std::max({facts.block_tokens,
                shuffle.packing == Packing::kSample ? 1 : kLeastBlockRows * seq_len,
                treatment.needs_count(facts.documents) ? facts.tokens / kMostCountedBlocks : 1}),
      kLongestBlockTokens);
  return treatment;
}

}  // namespace headrace
