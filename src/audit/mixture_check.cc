#include "audit/mixture_check.h"

#include <cmath>

#include "audit/stretches.h"
#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kMostSteps = 100'000;
// Of a source's own share. It covers rows that are not quite full.
constexpr double kTolerance = 0.05;
constexpr double kSlackRows = 8;

// Or within `margin` tokens of that.
std::vector<bool> retired_at(Plan& plan, const Stage& stage, uint64_t step, double margin = 0) {
  std::vector<bool> retired(stage.shares.size());
  for (uint32_t source = 0; source < retired.size(); ++source) {
    const auto limit = static_cast<double>(stage.max_epochs[source]);
    if (limit == 0) continue;
    const double early = margin > 0 && stage.shares[source] > 0
                             ? margin / static_cast<double>(plan.epoch_size(source, stage).tokens)
                             : 0;
    retired[source] = plan.epochs_before(source, step) >= limit - early;
  }
  return retired;
}

// The mean share of each source that has not retired.
std::vector<double> weights_in(const Plan& plan, Interval steps, const std::vector<bool>& retired) {
  std::vector<double> weights(retired.size());
  for (const auto& [stage, own] : stages_in(plan, steps)) {
    std::vector<uint64_t> shares = stage->shares;
    for (size_t source = 0; source < shares.size(); ++source)
      shares[source] *= retired[source] ? 0 : 1;
    shares = normalize(shares);
    if (std::ranges::max(shares) == 0) return {};  // Later phases' sources stand in.
    for (size_t source = 0; source < shares.size(); ++source) {
      weights[source] += static_cast<double>(shares[source]) / kWhole *
                         static_cast<double>(own.size()) / static_cast<double>(steps.size());
    }
  }
  return weights;
}

}  // namespace

std::optional<std::string> check_mixture(Explainer& run, Interval phase) {
  Plan& plan = run.plan();
  const Stage& stage = stage_of_step(plan.stages(), phase.begin);
  const std::vector<bool> retired = retired_at(plan, stage, phase.begin);
  Interval steps{phase.begin, phase.begin + std::min(phase.size(), kMostSteps)};
  // Each bucket's queue may hold back a batch, and a source gives way while its last rows wait
  // there.
  const double queued =
      static_cast<double>(run.run().bucket_lengths.size()) * run.run().shuffle.buckets.groups *
      (run.run().shuffle.buckets.is_by_source ? 2 : 1) * stage.shape.batch * stage.shape.seq_len;
  while (steps.size() > 0 && retired_at(plan, stage, steps.end, queued) != retired)
    steps.end = steps.begin + (steps.size() / 2);
  const std::vector<double> weights = weights_in(plan, steps, retired);
  const std::vector<Reading> readings = reading_in(plan, steps);
  double tokens = 0;
  for (const Reading& reading : readings) tokens += reading.tokens;
  const double slack = (kSlackRows * stage.shape.seq_len) + queued;
  for (size_t source = 0; source < weights.size() && tokens > 0; ++source) {
    const double due = weights[source] * tokens;
    if (std::abs(readings[source].tokens - due) <= (kTolerance * due) + slack) continue;
    const Reading& own = readings[source];
    return fmt::format(
        "in steps {} to {}, source {} has {:.2f}% of the tokens, and its weight is {:.2f}%; its "
        "rows are {:.0f}% full",
        steps.begin, steps.end - 1, quote(run.sources()[source]->name()), 100 * own.tokens / tokens,
        100 * weights[source], 100 * own.tokens / std::max(own.capacity, 1.0));
  }
  return std::nullopt;
}

}  // namespace headrace
