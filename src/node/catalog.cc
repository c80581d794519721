#include "node/catalog.h"

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/text.h"
#include "node/roster.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

// A released step never changes. Times are milliseconds since 1970, and 0 for none.
const std::vector<db::Migration>& schema() {
  static const db::Migration first{
      R"(CREATE TABLE cluster (id BIGINT PRIMARY KEY, secret TEXT NOT NULL,
           decisions BIGINT NOT NULL))",
      R"(CREATE TABLE nodes (id TEXT PRIMARY KEY, member TEXT NOT NULL, draining BIGINT NOT NULL,
           seen_ms BIGINT NOT NULL, stats TEXT NOT NULL, traffic TEXT NOT NULL))",
      R"(CREATE TABLE tenants (name TEXT PRIMARY KEY, access_key TEXT NOT NULL UNIQUE,
           secret_key TEXT NOT NULL, settings TEXT NOT NULL))",
      "CREATE TABLE rules (prefix TEXT PRIMARY KEY, zone TEXT NOT NULL)",
      R"(CREATE TABLE intents (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, kind TEXT NOT NULL,
           spec TEXT NOT NULL, brief TEXT NOT NULL,
           summary TEXT NOT NULL, state TEXT NOT NULL, problem TEXT NOT NULL DEFAULT '',
           stamp TEXT NOT NULL DEFAULT '', created_ms BIGINT NOT NULL, expires_ms BIGINT NOT NULL,
           ended_ms BIGINT NOT NULL DEFAULT 0, step BIGINT NOT NULL DEFAULT 0,
           pace DOUBLE PRECISION NOT NULL DEFAULT 0, revision BIGINT NOT NULL DEFAULT 0,
           sealed BIGINT NOT NULL, bytes BIGINT NOT NULL, file_count BIGINT NOT NULL,
           files TEXT NOT NULL, changed_ms BIGINT NOT NULL, content TEXT NOT NULL))",
      "CREATE INDEX intents_by_end ON intents (ended_ms)",
      R"(CREATE TABLE progress (intent TEXT NOT NULL, node TEXT NOT NULL, stamp TEXT NOT NULL,
           outcome BIGINT NOT NULL, problem TEXT NOT NULL, done_bytes BIGINT NOT NULL,
           moved_bytes BIGINT NOT NULL, read_bytes BIGINT NOT NULL,
           byte_hours DOUBLE PRECISION NOT NULL, PRIMARY KEY (intent, node)))",
      R"(CREATE TABLE raised (place TEXT PRIMARY KEY, version TEXT NOT NULL,
           original BIGINT NOT NULL, applied BIGINT NOT NULL))",
      R"(CREATE TABLE channels (name TEXT PRIMARY KEY, tenant TEXT NOT NULL,
           live BIGINT NOT NULL, next BIGINT NOT NULL))",
      R"(CREATE TABLE releases (channel TEXT NOT NULL, number BIGINT NOT NULL, place TEXT NOT NULL,
           intent TEXT NOT NULL, state TEXT NOT NULL, problem TEXT NOT NULL DEFAULT '',
           files TEXT NOT NULL, spec TEXT NOT NULL, patience_ms BIGINT NOT NULL,
           created_ms BIGINT NOT NULL, first_ready_ms BIGINT NOT NULL DEFAULT 0,
           live_ms BIGINT NOT NULL DEFAULT 0, request TEXT NOT NULL, back_to BIGINT NOT NULL,
           rejected BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (channel, number)))",
      R"(CREATE TABLE followers (channel TEXT NOT NULL, tenant TEXT NOT NULL, id TEXT NOT NULL,
           ready BIGINT NOT NULL, serving BIGINT NOT NULL, problem TEXT NOT NULL,
           seen_ms BIGINT NOT NULL, PRIMARY KEY (channel, tenant, id)))",
  };
  static const db::Migration jobs{"ALTER TABLE intents ADD COLUMN job TEXT NOT NULL DEFAULT ''"};
  static const db::Migration marks{"ALTER TABLE nodes ADD COLUMN mark BIGINT NOT NULL DEFAULT 1",
                                   "ALTER TABLE nodes ADD COLUMN zone TEXT NOT NULL DEFAULT ''",
                                   "ALTER TABLE nodes ADD COLUMN url TEXT NOT NULL DEFAULT ''"};
  static const std::vector<db::Migration> steps{first, jobs, marks};
  return steps;
}

// One statement, since the catalog may be a long round trip away. An intent's spec and files come
// only if they have changed since $1, and are few. The living nodes have been seen since $2.
constexpr std::string_view kEverything = R"(
  SELECT 'intent', id, tenant, summary, state, stamp,
         CASE WHEN changed_ms >= $1 AND file_count <= 1000 THEN spec END,
         CASE WHEN changed_ms >= $1 AND file_count <= 1000 THEN files END,
         created_ms, expires_ms, step, revision, sealed, bytes, pace FROM intents WHERE ended_ms = 0
  UNION ALL SELECT 'marks', '', '', '', '', '', '', '', CAST(SUM(mark * (1 + draining)) AS BIGINT),
         0, 0, 0, 0, 0, 0 FROM nodes WHERE seen_ms >= $2
  UNION ALL SELECT 'traffic', id, traffic, '', '', '', '', '', 0, 0, 0, 0, 0, 0, 0 FROM nodes
         WHERE mark % $4 = $5 AND seen_ms >= $2 AND zone = $3 AND traffic <> ''
  UNION ALL SELECT 'tenant', name, access_key, secret_key, settings, '', '', '', 0, 0, 0, 0, 0, 0, 0
         FROM tenants
  UNION ALL SELECT 'rule', prefix, zone, '', '', '', '', '', 0, 0, 0, 0, 0, 0, 0 FROM rules
  UNION ALL SELECT 'channel', c.name, c.tenant, r.place, r.intent, r.state, '', '', c.live, r.number,
         r.live_ms, 0, 0, 0, 0 FROM channels c LEFT JOIN releases r
         ON r.channel = c.name AND (r.number = c.live OR r.number = c.next))";
constexpr int64_t kRecentMs = 2000;

void add_tenant(const db::Row& row, Snapshot& fresh) {
  const auto tenant = std::make_shared<Tenant>(Tenant{row.text(1), {row.text(2), row.text(3)}});
  apply_settings(parse_stored(row.text(4)), *tenant);
  fresh.has_administrator = fresh.has_administrator || tenant->is_admin;
  fresh.keys[row.text(2)] = fresh.tenants[row.text(1)] = tenant;
}

void add_intent(db::Transaction& t, const db::Row& row, const Snapshot& old, Snapshot& fresh) {
  auto record = std::make_shared<IntentRecord>(
      IntentRecord{.id = row.text(1),
                   .tenant = row.text(2),
                   .place = row.text(3),
                   .created_ms = row.integer(8),
                   .expires_ms = row.integer(9),
                   .state = intent_state_named(row.text(4)),
                   .stamp = row.text(5),
                   .pace = {static_cast<uint64_t>(row.integer(10)), row.number(14)},
                   .revision = static_cast<uint64_t>(row.integer(11)),
                   .is_sealed = row.integer(12) != 0,
                   .bytes = static_cast<uint64_t>(row.integer(13))});
  const auto read = [&record](const db::Row& from, size_t column) {
    record->intent = std::make_shared<const Intent>(read_intent(parse_stored(from.text(column))));
    record->files = std::make_shared<const Files>(decode_files(from.text(column + 1)));
  };
  const auto known = old.intents.find(record->id);
  if (known != old.intents.end() && known->second->created_ms == record->created_ms &&
      known->second->revision == record->revision) {
    record->intent = known->second->intent;
    record->files = known->second->files;
  } else if (row.is_null(6)) {
    read(t.query("SELECT spec, files FROM intents WHERE id = $1", {record->id}).at(0), 0);
  } else {
    read(row, 6);
  }
  fresh.intents[row.text(1)] = std::move(record);
}

void add_release(const db::Row& row, Snapshot& fresh) {
  ChannelRecord& channel = fresh.channels[row.text(1)];
  channel.tenant = row.text(2);
  if (row.is_null(9)) return;
  (row.integer(9) == row.integer(8) ? channel.live : channel.next) = {
      static_cast<uint64_t>(row.integer(9)), row.text(3), row.text(4), row.text(5) != "loading",
      row.integer(10)};
}

}  // namespace

Catalog::Catalog(const std::string& typed)
    : database_(db::open_database(typed)), pulse_(db::open_database(typed)) {
  db::migrate(*database_, "cluster", schema());
  write([this](db::Transaction& t) {
    t.execute("INSERT INTO cluster VALUES (1, $1, 0) ON CONFLICT DO NOTHING",
              {random_id() + random_id()});
    key_ = {std::string(cluster::kNodeAccessKey),
            t.query("SELECT secret FROM cluster").at(0).text(0)};
  });
}

void Catalog::decide(const db::Database::Work& work) const {
  write([&work](db::Transaction& t) {
    t.post("UPDATE cluster SET decisions = decisions + 1");
    work(t);
  });
}

Snapshot Catalog::load(const Snapshot& old, Duration dead_after, bool is_steady,
                       const cluster::Member& self) const {
  const Sample sample = sample_for(self, old.view.get());
  Snapshot fresh;
  pulse_->read([&](db::Transaction& t) {
    fresh = {.now_ms = t.now_ms(), .is_steady = is_steady};
    const auto own = std::make_shared<const Tenant>(administrator(std::string(kOperator)));
    fresh.tenants[own->name] = own;
    const int64_t since_ms = fresh.now_ms - (dead_after / std::chrono::milliseconds(1));
    for (const db::Row& row : t.query(kEverything, {old.now_ms - kRecentMs, since_ms, self.zone,
                                                    sample.divisor, sample.remainder})) {
      const std::string& kind = row.text(0);
      if (kind == "intent") add_intent(t, row, old, fresh);
      if (kind == "tenant") add_tenant(row, fresh);
      if (kind == "rule") fresh.rules.push_back({row.text(1), row.text(2)});
      if (kind == "channel") add_release(row, fresh);
      if (kind == "traffic") fresh.traffic[row.text(1)] = decode_traffic(row.text(2));
      if (kind == "marks") fresh.view = read_view(t, old.view, row.integer(8), since_ms, is_steady);
    }
  });
  return fresh;
}

Field parse_stored(const std::string& text) {
  return Field::parse(text, "the catalog", Code::kCorrupt);
}

std::string storable(const std::string& text) {
  return Json::parse(dump_json(printable(text.substr(0, 2000)))).get<std::string>();
}

// A line for each file, since JSON of a long list would take many times its size to read.
std::string encode_files(const Files& files) {
  std::string text;
  for (const ObjectVersion& file : files) {
    text += fmt::format("{} {} {}\n", file.size, percent_encode(file.version),
                        percent_encode(file.place, "/:"));
  }
  return text;
}

Files decode_files(std::string_view text) {
  const auto take = [&text](char end) {
    const std::string_view word = text.substr(0, text.find(end));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  Files files;
  while (!text.empty()) {
    ObjectVersion& file = files.emplace_back();
    file.size = s3::parse_number(take(' ')).value_or(0);
    file.version = percent_decode(take(' '));
    file.place = percent_decode(take('\n'));
  }
  return files;
}

}  // namespace headrace::node
