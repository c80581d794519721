#include "node/appraisal.h"

#include "base/text.h"
#include "node/admission.h"

namespace headrace::node {
namespace {

// A declined hint leaves no record, so a bad one must lapse.
constexpr int64_t kRecordMs = 86'400'000;
constexpr int64_t kHintsInRecord = 50;

// Each of the tenant's last hints of this kind counts once, whatever its size, and so does the new
// one, which is taken for right.
double precision_of(const Site& site, const Tenant& tenant, const Intent& intent) {
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query(R"(
      SELECT CAST(SUM(read_bytes) AS BIGINT), CAST(SUM(moved_bytes) AS BIGINT), i.bytes, i.brief
      FROM (SELECT id, bytes, brief FROM intents WHERE tenant = $1 AND kind = $2 AND ended_ms > $3
            AND state <> 'failed' ORDER BY ended_ms DESC LIMIT $4) i
      JOIN progress p ON p.intent = i.id GROUP BY i.id, i.bytes, i.brief)",
                   {tenant.name, name_of(intent.kind), t.now_ms() - kRecordMs, kHintsInRecord});
  });
  double right = 1;
  double hints = 1;
  for (const db::Row& row : rows) {
    // Its readers need not have used every copy, and nobody reads a durable one from the cache.
    const auto wanted = static_cast<double>(std::min(row.integer(1), row.integer(2)));
    if (wanted == 0 || parse_stored(row.text(3)).find("destination")) continue;
    right += std::min(static_cast<double>(row.integer(0)) / wanted, 1.0);
    ++hints;
  }
  return right / hints;
}

}  // namespace

void check_worth(const Site& site, const Tenant& tenant, const Intent& intent, uint64_t bytes) {
  const Prices& prices = site.options.prices;
  if (prices.gpu_hour == 0 || bytes == 0 || !intent.destination.empty() || intent.replication > 0)
    return;
  const auto view = site.snapshot()->view;
  const cluster::View::Pool* const pool = view->pool_of(intent.place);
  if (pool == nullptr) return;
  Wager wager{.bytes = bytes,
              .copies = 0,
              .gpus = intent.gpus > 0 ? intent.gpus : std::max(intent.readers, prices.gpus),
              .precision = precision_of(site, tenant, intent),
              .lead = intent.within.value_or(kUsualLead),
              .ttl = intent.ttl};
  for (const std::string& zone : intent.zones) {
    wager.copies += copies_in(*view, intent, zone);
    if (!pool->origin.zone.empty() && pool->origin.zone != zone) ++wager.crossings;
  }
  const Balance balance = at_prices(expect_of(wager, prices), prices);
  if (balance.gain >= balance.cost()) return;
  throw Error(
      Code::kDenied,
      "{}: the hint cannot pay. For {} GPU{} it saves at most {:.2g} GPU-hours, worth {:.2g}, "
      "and it costs {:.2g} in network, {:.2g} in storage and {:.2g} in CPU. By the record "
      "of the tenant {}, {:.0f}% of it will be read",
      printable(intent.place), format_count(wager.gpus), wager.gpus == 1 ? "" : "s",
      balance.gpu_hours, balance.gain, balance.network, balance.storage, balance.cpu,
      quote(tenant.name), 100 * wager.precision)
      .with_hint(
          "say how many GPUs wait for it with `gpus`, or ask for fewer files or copies, or for a "
          "shorter ttl");
}

}  // namespace headrace::node
