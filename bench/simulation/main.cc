// Answers each line of JSON with one: the figures of a scenario; or for a line with "prices", what
// a hint spent and gained at them, and what admission would have expected of it.
#include <iostream>
#include <nlohmann/json.hpp>

#include "node/prices.h"
#include "simulation/scenario.h"

namespace headrace {
namespace {

Json as_json(const node::Balance& balance) {
  return {{"gpu_hours", balance.gpu_hours}, {"gain", balance.gain}, {"cost", balance.cost()}};
}

Json appraise(const Field& root) {
  node::Prices prices;
  apply_prices(root["prices"], prices);
  const Field spent = root["spent"];
  const Field hint = root["hint"];
  const node::Spending spending{spent["gpu_seconds_saved"].number(), spent["origin_bytes"].number(),
                                spent["cross_zone_bytes"].number(), spent["moved_bytes"].number(),
                                spent["byte_seconds"].number()};
  const node::Wager wager{
      hint["bytes"].integer(),     hint["copies"].integer(),
      hint["crossings"].integer(), static_cast<uint32_t>(hint["gpus"].integer()),
      hint["precision"].number(),  hint["lead"].duration(),
      hint["ttl"].duration()};
  return {{"simulated", as_json(at_prices(spending, prices))},
          {"expected", as_json(at_prices(expect_of(wager, prices), prices))}};
}

}  // namespace
}  // namespace headrace

int main() try {
  using namespace headrace;
  for (std::string line; std::getline(std::cin, line);) {
    const Field root = Field::parse(line, "the input", Code::kUsage);
    std::cout << dump_json(root.find("prices") ? appraise(root) : simulation::simulate(root))
              << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
