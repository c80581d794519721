#include "node/prices.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace headrace::node {
namespace {

constexpr double kGb = 1e9;
constexpr double kMonthSeconds = 730 * 3600;
// To fetch, verify and store it on one node, and to send it from another.
constexpr double kCoreSecondsOfGb = 1;
// Nodes fetch with more at once than a job does. In the simulation they outran followers in another
// zone six times.
constexpr double kFasterAhead = 8;

Field table_of(const Field& list) {
  Json table = Json::object();
  for (const Field& one : list.elements()) {
    const std::string& text = one.text();
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      throw Error(Code::kUsage, "a price is NAME=VALUE, not {}", quote(text));
    std::string name = lower_case(text.substr(0, equals));
    std::ranges::replace(name, '-', '_');
    const std::string value = text.substr(equals + 1);
    const Json number = Json::parse(value.starts_with('.') ? "0" + value : value, nullptr, false);
    table[name] = number.is_number() ? number : Json(value);
  }
  return Field::adopt(std::move(table), "--price", Code::kUsage);
}

}  // namespace

void apply_prices(const Field& root, Prices& prices) {
  const Field table = root.json().is_array() ? table_of(root) : root;
  table.allow_only({"gpu_hour", "origin_gb", "cross_zone_gb", "cache_gb_month", "core_hour",
                    "origin_rate", "cross_zone_rate", "gpus"});
  for (const auto& [key, price] : {std::pair{"gpu_hour", &prices.gpu_hour},
                                   {"origin_gb", &prices.origin_gb},
                                   {"cross_zone_gb", &prices.cross_zone_gb},
                                   {"cache_gb_month", &prices.cache_gb_month},
                                   {"core_hour", &prices.core_hour}}) {
    const auto field = table.find(key);
    if (!field) continue;
    *price = field->number();
    if (std::isnan(*price) || *price < 0 || *price > 1e9)
      throw field->complaint("must be from 0 to a billion");
  }
  for (const auto& [key, rate] : {std::pair{"origin_rate", &prices.origin_rate},
                                  {"cross_zone_rate", &prices.cross_zone_rate}}) {
    const auto field = table.find(key);
    if (!field) continue;
    *rate = field->size();
    if (*rate == 0) throw field->complaint("must be above 0");
  }
  if (const auto gpus = table.find("gpus"))
    prices.gpus = static_cast<uint32_t>(gpus->integer(1, 1U << 24U));
}

Balance at_prices(const Spending& spending, const Prices& prices) {
  const double gpu_hours = spending.gpu_seconds_saved / 3600;
  return {.gpu_hours = gpu_hours,
          .gain = gpu_hours * prices.gpu_hour,
          .network = ((spending.origin_bytes * prices.origin_gb) +
                      (spending.cross_zone_bytes * prices.cross_zone_gb)) /
                     kGb,
          .storage = spending.byte_seconds / kGb / kMonthSeconds * prices.cache_gb_month,
          .cpu = spending.moved_bytes / kGb * kCoreSecondsOfGb / 3600 * prices.core_hour};
}

// What is right saves at most its own reading, and is held until then. What is wrong is fetched for
// nothing, and held for the whole lease.
Spending expect_of(const Wager& wager, const Prices& prices) {
  const auto bytes = static_cast<double>(wager.bytes);
  const auto copies = static_cast<double>(wager.copies);
  const auto crossings = static_cast<double>(wager.crossings);
  const auto rate =
      static_cast<double>(wager.crossings > 0 ? prices.cross_zone_rate : prices.origin_rate);
  const double lead = seconds_of(std::min(wager.lead, wager.ttl));
  const double right = wager.precision;
  const double wrong_bytes = (1 - right) * bytes;
  const double unhinted = right * bytes / rate;
  // The job gains what the nodes fetch in the lead; or if they stay ahead of it, it ends with them.
  const double saved =
      std::max(right * kFasterAhead * lead, lead + unhinted - (bytes / rate / kFasterAhead));
  return {
      .gpu_seconds_saved = wager.gpus * std::min(saved, unhinted),
      .origin_bytes = wrong_bytes,
      .cross_zone_bytes = wrong_bytes * crossings,
      .moved_bytes = bytes * (copies - right),
      .byte_seconds = copies * ((right * bytes * lead) + (wrong_bytes * seconds_of(wager.ttl)))};
}

}  // namespace headrace::node
