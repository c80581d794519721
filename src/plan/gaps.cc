#include "plan/gaps.h"

#include <numeric>

namespace headrace {
namespace {

constexpr size_t kMostSampledRuns = 256;
constexpr uint64_t kTokensForEachGap = 200;

}  // namespace

void count_if_gaps_are_wide(Filter& filter, const Lengths& lengths, const SourceFacts& facts,
                            const ForEach& for_each) {
  if (!filter.exclude || filter.exclude->size() == 0 ||
      Selection{filter}.needs_count(facts.documents))
    return;
  const std::vector<Interval>& runs = filter.exclude->runs();
  std::vector<Uint128> tokens(std::min(runs.size(), kMostSampledRuns));
  for_each(tokens.size(), [&](size_t i) {
    const Interval run = runs[i * runs.size() / tokens.size()];
    const std::vector<uint64_t> first = lengths.of_documents({run.begin, run.begin + 1}).starts;
    tokens[i] =
        (run.size() == 1 ? first : lengths.of_documents({run.end - 1, run.end}).starts).back() -
        first.front();
  });
  const Uint128 all =
      std::accumulate(tokens.begin(), tokens.end(), Uint128{0}) * runs.size() / tokens.size();
  if (all > facts.tokens / kTokensForEachGap) filter.min_length = 1;
}

}  // namespace headrace
