#include "node/ledger.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/process.h"
#include "base/text.h"
#include "node/accounts.h"
#include "node/appraisal.h"
#include "node/jobs.h"

namespace headrace::node {
namespace {

constexpr int64_t kRememberedMs = 7LL * 86'400'000;
constexpr int64_t kMostEnded = 10'000;
constexpr int64_t kMostEndedListed = 200;

Error no_such(const std::string& id) {
  return Error(Code::kNotFound, "there is no intent {}", quote(id))
      .with_hint("`headrace intents --all` lists them");
}

// Its state and its brief.
db::Row find_own(db::Transaction& t, const Tenant& tenant, const std::string& id) {
  if (!is_plain_name(id)) throw no_such(id);
  const db::Rows rows =
      t.query("SELECT state, brief, tenant, expires_ms FROM intents WHERE id = $1", {id});
  if (rows.empty() || (!tenant.is_admin && rows[0].text(2) != tenant.name)) throw no_such(id);
  return rows[0];
}

}  // namespace

std::string insert_intent(db::Transaction& t, const Site& site, const Tenant& tenant,
                          const Admitted& admitted, bool is_leased) {
  const Intent& intent = admitted.intent;
  std::string id = intent.id.empty() ? random_id().substr(0, 12) : intent.id;
  const std::string spec = dump_json(as_json(intent));
  const db::Rows old =
      t.query("SELECT tenant, ended_ms, spec, created_ms FROM intents WHERE id = $1", {id});
  int64_t now = t.now_ms();
  if (!old.empty()) {
    const bool is_live = old[0].integer(1) == 0;
    if (old[0].text(0) != tenant.name || (is_live && old[0].text(2) != spec))
      throw Error(Code::kExists, "another intent has the id {}", quote(id));
    if (is_live) return id;
    now = std::max(now, old[0].integer(3) + 1);  // Nodes tell the two apart by it.
    t.execute("DELETE FROM intents WHERE id = $1", {id});
    t.execute("DELETE FROM progress WHERE intent = $1", {id});
  }
  check_quotas(t, site, tenant, id, intent, admitted.bytes, admitted.files);
  Json brief = as_json(intent);
  brief.erase("state");
  const bool is_sealed = intent.kind != Intent::Kind::kCheckpoint;
  t.post(
      R"(INSERT INTO intents (id, tenant, kind, spec, brief, summary, state, created_ms, expires_ms,
                 step, sealed, bytes, file_count, files, changed_ms, content)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $8, $15))",
      {id, tenant.name, name_of(intent.kind), spec, dump_json(brief), storable(admitted.summary),
       is_sealed ? "running" : "waiting", now,
       is_leased ? now + (intent.ttl / std::chrono::milliseconds(1)) : kForever, admitted.step,
       is_sealed, admitted.bytes, admitted.files.size(), encode_files(admitted.files),
       content_of(admitted.files)});
  return id;
}

Json submit_intent(Site& site, const Tenant& tenant, const Intent& intent) {
  // Before the origin or the catalog is asked, so that a flood costs little.
  const auto count_own = [&] {
    const auto known = site.snapshot();
    return 1 + static_cast<uint64_t>(std::ranges::count_if(known->intents, [&](const auto& entry) {
             return entry.second->tenant == tenant.name && entry.first != intent.id;
           }));
  };
  if (count_own() > tenant.intents) {
    site.refresh(std::chrono::milliseconds(100));
    check_intent_count(tenant, count_own());
  }
  const Admitted admitted = admit(site, tenant, intent);
  if (!site.snapshot()->intents.contains(intent.id))  // Or else it has been sent twice.
    check_worth(site, tenant, admitted.intent, admitted.bytes);
  std::string id;
  site.catalog.decide(
      [&](db::Transaction& t) { id = insert_intent(t, site, tenant, admitted, true); });
  site.announce();
  return describe_intent(site, tenant, id);
}

Json describe_intent(const Site& site, const Tenant& tenant, const std::string& id) {
  const Json found =
      is_plain_name(id) ? describe_where(site, tenant, "id = $2", id) : Json::array();
  if (found.empty()) throw no_such(id);
  return found[0];
}

Json list_intents(const Site& site, const Tenant& tenant, bool with_ended) {
  return describe_where(site, tenant, R"(ended_ms = 0 OR id IN (SELECT id FROM intents
      WHERE $1 = '' OR tenant = $1 ORDER BY ended_ms DESC LIMIT $2))",
                        with_ended ? kMostEndedListed : 0);
}

Json renew_intent(const Site& site, const Tenant& tenant, const std::string& id,
                  const Field& body) {
  body.allow_only({"step", "steps_per_second", "job"});
  int64_t expires_ms = 0;
  site.catalog.write([&](db::Transaction& t) {
    const db::Row row = find_own(t, tenant, id);
    const Duration ttl = parse_stored(row.text(1))["ttl"].duration();
    expires_ms = std::max(t.now_ms() + (ttl / std::chrono::milliseconds(1)), row.integer(3));
    if (t.execute("UPDATE intents SET expires_ms = $2 WHERE id = $1 AND ended_ms = 0",
                  {id, expires_ms}) == 0) {
      throw Error(row.text(0) == "expired" ? Code::kNotFound : Code::kState,
                  "the intent {} has ended: it is {}", quote(id), row.text(0));
    }
    if (const auto step = body.find("step")) {
      const auto pace = body.find("steps_per_second");
      t.execute("UPDATE intents SET step = $2, pace = $3 WHERE id = $1",
                {id, step->integer(0, kForever), std::clamp(pace ? pace->number() : 0, 0.0, 1e9)});
    }
    if (const auto job = body.find("job")) record_job(t, id, *job);
  });
  return {{"id", id},
          {"expires_at",
           expires_ms == kForever ? Json() : Json(static_cast<double>(expires_ms) / 1000)}};
}

void end_intent(db::Transaction& t, const std::string& id, IntentState state,
                const std::string& problem) {
  t.post(R"(UPDATE intents SET state = $2, problem = $3, ended_ms = $4, files = '', spec = ''
               WHERE id = $1 AND ended_ms = 0)",
         {id, name_of(state), storable(problem), t.now_ms()});
}

Json cancel_intent(Site& site, const Tenant& tenant, const std::string& id) {
  site.catalog.write([&](db::Transaction& t) {
    find_own(t, tenant, id);
    end_intent(t, id, IntentState::kCancelled);
  });
  site.announce();
  return describe_intent(site, tenant, id);
}

void write_reports(db::Transaction& t, const std::string& node,
                   const std::vector<Report>& reports) {
  constexpr size_t kRowsAtOnce = 100;
  // A statement may change a row only once, and an id that was used again has two reports.
  for (auto next = reports.begin(); next != reports.end();) {
    std::set<std::string_view> ids;
    std::deque<std::string> problems;
    std::vector<db::Value> values;
    std::string rows;
    for (; next != reports.end() && ids.size() < kRowsAtOnce && ids.insert(next->intent).second;
         ++next) {
      const std::array<db::Value, 9> row{next->intent,
                                         node,
                                         next->stamp,
                                         static_cast<int>(next->outcome),
                                         problems.emplace_back(storable(next->problem)),
                                         next->done_bytes,
                                         next->moved_bytes,
                                         next->read_bytes,
                                         next->byte_hours};
      std::string_view before = rows.empty() ? "(" : "), (";
      for (const db::Value& value : row) {
        values.push_back(value);
        rows += fmt::format("{}${}", std::exchange(before, ", "), values.size());
      }
    }
    t.post(fmt::format(R"(INSERT INTO progress VALUES {}) ON CONFLICT (intent, node) DO UPDATE SET
        stamp = excluded.stamp, outcome = excluded.outcome, problem = excluded.problem,
        done_bytes = excluded.done_bytes, moved_bytes = progress.moved_bytes + excluded.moved_bytes,
        read_bytes = progress.read_bytes + excluded.read_bytes,
        byte_hours = progress.byte_hours + excluded.byte_hours)",
                       rows),
           db::Values(values));
  }
}

Tally tally(const Site& site, const Snapshot& known, const IntentRecord& record) {
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query(
        "SELECT node, outcome, done_bytes, problem FROM progress WHERE intent = $1 AND stamp = $2",
        {record.id, record.stamp_under(*known.view)});
  });
  const Intent& intent = *record.intent;
  std::set<std::string> zones(intent.zones.begin(), intent.zones.end());
  if (!intent.destination.empty()) zones.insert(writing_zone(*known.view, intent));
  std::map<std::string_view, const db::Row*> reports;
  for (const db::Row& row : rows) reports[row.text(0)] = &row;
  Tally all;
  bool is_under_way = false;
  const cluster::View::Pool* const pool = known.view->pool_of(record.place);
  for (const std::string& zone : zones) {
    if (pool == nullptr || pool->size_of(zone) == 0)
      return {Outcome::kUnderWay, 0, fmt::format("no node in zone {} reads it", quote(zone))};
    for (const cluster::Member* member : pool->zones.at(zone)) {
      if (member->is_draining) continue;
      const db::Row* const row = reports[member->id];
      const auto outcome =
          row == nullptr ? Outcome::kUnderWay : static_cast<Outcome>(row->integer(1));
      is_under_way = is_under_way || outcome == Outcome::kUnderWay;
      if (outcome == Outcome::kShort) all.outcome = Outcome::kShort;
      if (row == nullptr) continue;
      all.done_bytes += row->integer(2);
      if (all.problem.empty()) all.problem = row->text(3);
    }
  }
  if (is_under_way) all.outcome = Outcome::kUnderWay;
  return all;
}

bool set_state(const Site& site, const IntentRecord& record, IntentState state,
               const std::string& stamp, const std::string& problem) {
  if (state == record.state && stamp == record.stamp) return false;
  site.catalog.write([&](db::Transaction& t) {
    t.post(
        R"(UPDATE intents SET state = $2, stamp = $3, problem = $4
                 WHERE id = $1 AND ended_ms = 0 AND revision = $5 AND created_ms = $6)",
        {record.id, name_of(state), stamp, storable(problem), record.revision, record.created_ms});
  });
  return true;
}

bool expire_intents(const Site& site) {
  uint64_t expired = 0;
  site.catalog.write([&](db::Transaction& t) {
    const int64_t now = t.now_ms();
    expired =
        t.execute(R"(UPDATE intents SET state = 'expired', ended_ms = $1, files = '', spec = ''
                           WHERE ended_ms = 0 AND expires_ms < $1)",
                  {now});
    const db::Rows last = t.query(
        "SELECT ended_ms FROM intents ORDER BY ended_ms DESC LIMIT 1 OFFSET $1", {kMostEnded});
    const int64_t before = std::max(now - kRememberedMs, last.empty() ? 0 : last[0].integer(0));
    t.execute(
        "DELETE FROM progress WHERE intent IN (SELECT id FROM intents WHERE ended_ms BETWEEN 1 AND "
        "$1)",
        {before});
    t.execute("DELETE FROM intents WHERE ended_ms BETWEEN 1 AND $1", {before});
    t.execute("DELETE FROM nodes WHERE seen_ms < $1", {now - 86'400'000});
    t.execute("DELETE FROM followers WHERE seen_ms < $1", {now - 600'000});
  });
  return expired > 0;
}

}  // namespace headrace::node
