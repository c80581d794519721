#include "plan/bucket_lengths.h"

#include <algorithm>

#include "plan/stages.h"

namespace headrace {
namespace {

constexpr uint64_t kSampledRuns = 64;
constexpr uint64_t kRunDocuments = 512;

std::vector<uint32_t> candidates_up_to(uint32_t seq_len) {
  std::vector<uint32_t> candidates;
  for (uint32_t length = 8; length < seq_len;) {
    candidates.push_back(length);
    length += std::max(length < 128 ? 8U : 64U, std::bit_floor(length) / 16);
  }
  candidates.push_back(seq_len);
  return candidates;
}

// Of some documents of one source.
struct Sample {
  std::vector<uint64_t> rows;  // By the shortest candidate that holds them.
  uint64_t tokens = 0;
  uint64_t documents = 0;
};

Sample sample_of(const Lengths& lengths, uint64_t documents, const Selection& selection,
                 const std::vector<uint32_t>& candidates, const ForEach& for_each) {
  const uint64_t runs = std::min(kSampledRuns, divide_up(documents, kRunDocuments));
  std::vector<DocumentStarts> read(runs);
  for_each(runs, [&](size_t run) {
    const uint64_t first = documents * run / runs;
    read[run] = lengths.of_documents(
        {first, std::min(first + kRunDocuments, documents * (run + 1) / runs)});
  });
  Sample sample{.rows = std::vector<uint64_t>(candidates.size())};
  for (const auto& [first, starts] : read) {
    sample.documents += starts.size() - 1;
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      const uint64_t length = starts[i + 1] - starts[i];
      if (!selection.filter.keeps(first + i, length)) continue;
      const uint64_t times =
          length >= selection.long_from ? selection.long_weight / Selection::kOnce : 1;
      sample.tokens += times * length;
      sample.rows.back() += times * (length / candidates.back());
      if (const uint64_t rest = length % candidates.back(); rest > 0) {
        sample.rows[std::ranges::lower_bound(candidates, rest) - candidates.begin()] += times;
      }
    }
  }
  return sample;
}

// What `rows` of each candidate cost is least with these of the candidates, the last among them.
std::vector<uint32_t> cheapest(const std::vector<uint32_t>& candidates,
                               const std::vector<Uint128>& rows, uint32_t most,
                               Uint128 bucket_cost) {
  struct Choice {
    Uint128 cost = 0;
    std::vector<uint32_t> lengths;
  };
  // A length just over half of seq_len leaves half of a step's budget unused, which counts a
  // little.
  const auto row_cost = [seq_len = candidates.back()](uint32_t length) {
    return ((3 * Uint128{length}) + (seq_len / (seq_len / length))) / 4;
  };
  std::vector<Uint128> rows_before(rows.size() + 1);
  for (size_t i = 0; i < rows.size(); ++i) rows_before[i + 1] = rows_before[i] + rows[i];
  // Entry i covers the first i candidates, with a bucket more in each round.
  std::vector<Choice> best(candidates.size() + 1);
  for (uint32_t round = 0; round < most; ++round) {
    for (size_t end = candidates.size(); end > 0; --end) {
      const uint32_t length = candidates[end - 1];
      for (size_t begin = 0; begin < (round == 0 ? 1 : end); ++begin) {
        const Uint128 cost = best[begin].cost + bucket_cost +
                             ((rows_before[end] - rows_before[begin]) * row_cost(length));
        if (round > 0 && cost >= best[end].cost) continue;
        best[end] = {cost, best[begin].lengths};
        best[end].lengths.push_back(length);
      }
    }
  }
  return best.back().lengths;
}

}  // namespace

std::vector<uint32_t> choose_bucket_lengths(
    const Run& run, const std::vector<std::shared_ptr<const Lengths>>& lengths,
    const ForEach& for_each) {
  const std::vector<Stage> stages = flatten(run);
  const Stage& first = stages.front();
  const std::vector<uint32_t> candidates = candidates_up_to(first.shape.seq_len);
  std::vector<Uint128> rows(candidates.size());  // In kWhole tokens of the mixture.
  Uint128 epoch_tokens = 1;
  uint32_t source = 0;
  for (const auto& [name, facts] : run.sources) {
    uint64_t share = 0;  // Its largest, since the lengths must serve every phase.
    for (const Stage& stage : stages) share = std::max(share, stage.shares[source]);
    if (share > 0) {
      const Sample sample = sample_of(*lengths[source], facts.documents,
                                      (*first.selections)[source], candidates, for_each);
      for (size_t i = 0; i < rows.size() && sample.tokens > 0; ++i) {
        rows[i] += Uint128{sample.rows[i]} * share / sample.tokens;
      }
      epoch_tokens += Uint128{sample.tokens} * facts.documents / sample.documents;
    }
    ++source;
  }
  // Each bucket ends an epoch with half a batch, on average, so little data gets few buckets.
  const Uint128 half_batch = Uint128{kWhole} * first.shape.batch * first.shape.seq_len / 2;
  return cheapest(candidates, rows, run.shuffle.buckets.most, half_batch / epoch_tokens);
}

}  // namespace headrace
