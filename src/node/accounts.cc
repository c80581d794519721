#include "node/accounts.h"

#include <nlohmann/json.hpp>

#include "node/admission.h"

namespace headrace::node {
namespace {

uint64_t total_of(const cluster::View& view, const Json& brief, uint64_t bytes) {
  if (brief["kind"] == "plan") return 0;
  const Intent intent = read_intent(Field::adopt(brief, "the catalog", Code::kCorrupt));
  uint64_t copies = intent.destination.empty() ? 0 : 1;
  for (const std::string& zone : intent.zones) copies += copies_in(view, intent, zone);
  return bytes * copies;
}

// A row for each node that has reported on it, or one if none has.
Json describe(const cluster::View& view, std::span<const db::Row> rows) {
  const db::Row& row = rows.front();
  const Json brief = Json::parse(row.text(2));
  Json result = brief;
  uint64_t done = 0;
  uint64_t moved = 0;
  uint64_t read = 0;
  double byte_hours = 0;
  const IntentState state = intent_state_named(row.text(4));
  std::string problem = row.text(5);
  for (const db::Row& part : rows) {
    const bool counts = view.find(part.text(12)) != nullptr;
    done += counts || state >= IntentState::kDone ? part.integer(13) : 0;
    moved += part.integer(14);
    read += part.integer(15);
    byte_hours += part.number(16);
    if (problem.empty() && counts && state < IntentState::kReady) problem = part.text(17);
  }
  const uint64_t total = brief["kind"] == "plan" ? done : total_of(view, brief, row.integer(9));
  const auto time = [](int64_t ms) {
    return ms == 0 || ms == kForever ? Json() : Json(static_cast<double>(ms) / 1000);
  };
  result.update({{"id", row.text(0)},
                 {"tenant", row.text(1)},
                 {"place", row.text(3)},
                 {"state", row.text(4)},
                 {"problem", problem},
                 {"created_at", time(row.integer(6))},
                 {"expires_at", time(row.integer(8) == 0 ? row.integer(7) : 0)},
                 {"ended_at", time(row.integer(8))},
                 {"bytes", row.integer(9)},
                 {"files", row.integer(10)},
                 {"total_bytes", total},
                 {"done_bytes", state == IntentState::kReady || state == IntentState::kDone
                                    ? total
                                    : std::min(done, total)},
                 {"moved_bytes", moved},
                 {"read_bytes", read},
                 {"byte_hours", byte_hours}});
  if (brief["kind"] == "plan") result["step"] = row.integer(11);
  return result;
}

}  // namespace

Json describe_where(const Site& site, const Tenant& tenant, std::string_view condition,
                    const db::Value& value) {
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query(fmt::format(R"(
      SELECT id, tenant, brief, summary, state, i.problem, created_ms, expires_ms, ended_ms, bytes,
             file_count, step, node, done_bytes, moved_bytes, read_bytes, byte_hours, p.problem
      FROM intents i LEFT JOIN progress p ON p.intent = i.id
      WHERE ($1 = '' OR tenant = $1) AND ({}) ORDER BY created_ms, id)",
                               condition),
                   {tenant.is_admin ? "" : std::string_view(tenant.name), value});
  });
  Json described = Json::array();
  const auto view = site.snapshot()->view;
  for (auto first = rows.begin(); first != rows.end();) {
    const auto end = std::find_if(
        first, rows.end(), [&](const db::Row& row) { return row.text(0) != first->text(0); });
    described.push_back(describe(*view, {std::exchange(first, end), end}));
  }
  return described;
}

Json list_foremost(const Site& site, const Tenant& tenant, size_t most) {
  return describe_where(site, tenant, R"(id IN (SELECT id FROM intents
      WHERE ended_ms = 0 AND ($1 = '' OR tenant = $1)
      ORDER BY CASE state WHEN 'stalled' THEN 0 WHEN 'partial' THEN 1 WHEN 'ready' THEN 3 ELSE 2 END,
               created_ms DESC LIMIT $2))",
                        most);
}

Json list_last_ended(const Site& site, const Tenant& tenant, size_t most) {
  return describe_where(site, tenant, R"(id IN (SELECT id FROM intents
      WHERE ended_ms > 0 AND ($1 = '' OR tenant = $1) ORDER BY ended_ms DESC LIMIT $2))",
                        most);
}

}  // namespace headrace::node
