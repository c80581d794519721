// Any saved run: one that is accepted must give a plan whose rows lie inside their windows.
#include <nlohmann/json.hpp>

#include "fuzz.h"
#include "plan/plan.h"

namespace headrace {
namespace {

class Unreadable final : public Lengths {
 public:
  DocumentStarts of_documents(Interval /*documents*/) const override { return covering({}); }
  DocumentStarts covering(Interval /*tokens*/) const override {
    throw Error(Code::kNotFound, "no data");
  }
};

}  // namespace

void fuzz(std::string_view input) {
  const Json wrapped = {
      {"format", "headrace-loader-state"}, {"version", 1}, {"step", 0}, {"run", input}};
  const Run run = decode_state(dump_json(wrapped), "input").run;
  Plan plan(run, {run.sources.size(), std::make_shared<Unreadable>()});
  for (const uint64_t step : {uint64_t{0}, run.edits.back().from_step, uint64_t{100'000}}) {
    if (!plan.has_step(step)) continue;
    for (const PlannedRow& row : plan.rows(step, {0, std::min(plan.shape(step).batch, 8U)})) {
      require(!row.layout || row.position.row < row.window().rows);
    }
  }
}

}  // namespace headrace
