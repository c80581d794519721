#include "node/catalog.h"

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

// A released step never changes. Times are milliseconds since 1970, and 0 for none.
const std::vector<db::Migration>& schema() {
  static const std::vector<db::Migration> steps{{
      "CREATE TABLE cluster (id BIGINT PRIMARY KEY, secret TEXT NOT NULL, decisions BIGINT NOT "
      "NULL)",
      R"(CREATE TABLE nodes (id TEXT PRIMARY KEY, member TEXT NOT NULL, draining BIGINT NOT NULL,
           seen_ms BIGINT NOT NULL, stats TEXT NOT NULL))",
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
           files TEXT NOT NULL))",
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
           live_ms BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (channel, number)))",
      R"(CREATE TABLE followers (channel TEXT NOT NULL, tenant TEXT NOT NULL, id TEXT NOT NULL,
           ready BIGINT NOT NULL, serving BIGINT NOT NULL, problem TEXT NOT NULL,
           seen_ms BIGINT NOT NULL, PRIMARY KEY (channel, tenant, id)))",
  }};
  return steps;
}

void load_view(db::Transaction& t, const Snapshot& old, Duration dead_after, Snapshot& fresh) {
  std::vector<cluster::Member> members;
  for (const db::Row& row : t.query("SELECT id, member, draining, seen_ms FROM nodes")) {
    const cluster::Member* const known = old.view ? old.view->find(row.text(0)) : nullptr;
    const bool is_silent = std::chrono::milliseconds(fresh.now_ms - row.integer(3)) > dead_after;
    if (is_silent && (fresh.is_steady || known == nullptr)) continue;
    members.push_back(cluster::read_member(parse_stored(row.text(1))));
    members.back().is_draining = row.integer(2) != 0;
  }
  fresh.view = std::make_shared<const cluster::View>(std::move(members));
}

void load_tenants(db::Transaction& t, Snapshot& fresh) {
  const auto own = std::make_shared<const Tenant>(administrator(std::string(kOperator)));
  fresh.tenants[own->name] = own;
  for (const db::Row& row : t.query("SELECT name, access_key, secret_key, settings FROM tenants")) {
    auto tenant = std::make_shared<Tenant>(Tenant{row.text(0), {row.text(1), row.text(2)}});
    apply_settings(parse_stored(row.text(3)), *tenant);
    fresh.has_administrator = fresh.has_administrator || tenant->is_admin;
    fresh.keys[row.text(1)] = fresh.tenants[row.text(0)] = tenant;
  }
  for (const db::Row& row : t.query("SELECT prefix, zone FROM rules ORDER BY prefix"))
    fresh.rules.push_back({row.text(0), row.text(1)});
}

void load_intents(db::Transaction& t, const Snapshot& old, Snapshot& fresh) {
  for (const db::Row& row :
       t.query(R"(SELECT id, tenant, created_ms, expires_ms, state, stamp, step, pace, revision,
                    sealed, bytes, summary FROM intents WHERE ended_ms = 0)")) {
    auto record = std::make_shared<IntentRecord>(
        IntentRecord{.id = row.text(0),
                     .tenant = row.text(1),
                     .place = row.text(11),
                     .created_ms = row.integer(2),
                     .expires_ms = row.integer(3),
                     .state = intent_state_named(row.text(4)),
                     .stamp = row.text(5),
                     .pace = {static_cast<uint64_t>(row.integer(6)), row.number(7)},
                     .revision = static_cast<uint64_t>(row.integer(8)),
                     .is_sealed = row.integer(9) != 0,
                     .bytes = static_cast<uint64_t>(row.integer(10))});
    const auto known = old.intents.find(record->id);
    if (known != old.intents.end() && known->second->created_ms == record->created_ms &&
        known->second->revision == record->revision) {
      record->intent = known->second->intent;
      record->files = known->second->files;
    } else {
      const db::Rows rest = t.query("SELECT spec, files FROM intents WHERE id = $1", {record->id});
      record->intent =
          std::make_shared<const Intent>(read_intent(parse_stored(rest.at(0).text(0))));
      record->files = std::make_shared<const Files>(decode_files(rest[0].text(1)));
    }
    fresh.intents[row.text(0)] = std::move(record);
  }
}

void load_channels(db::Transaction& t, Snapshot& fresh) {
  for (const db::Row& row :
       t.query(R"(SELECT c.name, c.tenant, c.live, r.number, r.place, r.intent, r.state
                  FROM channels c LEFT JOIN releases r
                  ON r.channel = c.name AND (r.number = c.live OR r.number = c.next))")) {
    ChannelRecord& channel = fresh.channels[row.text(0)];
    channel.tenant = row.text(1);
    if (row.is_null(3)) continue;
    (row.integer(3) == row.integer(2) ? channel.live : channel.next) = {
        static_cast<uint64_t>(row.integer(3)), row.text(4), row.text(5), row.text(6) != "loading"};
  }
}

}  // namespace

Catalog::Catalog(const std::string& typed) : database_(db::open_database(typed)) {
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
    t.execute("UPDATE cluster SET decisions = decisions + 1");
    work(t);
  });
}

Snapshot Catalog::load(const Snapshot& old, Duration dead_after, bool is_steady) const {
  Snapshot fresh;
  read([&](db::Transaction& t) {
    fresh = {.now_ms = t.now_ms(), .is_steady = is_steady};
    load_view(t, old, dead_after, fresh);
    load_tenants(t, fresh);
    load_intents(t, old, fresh);
    load_channels(t, fresh);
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
