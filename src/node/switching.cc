#include "node/switching.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/workers.h"
#include "cluster/cluster_reader.h"
#include "node/channels.h"
#include "node/ledger.h"

namespace headrace::node {
namespace {

// Long enough for every follower to hear of it.
constexpr int64_t kNoticeMs = 2000;
constexpr int64_t kMostFollowersOfTenant = 100'000;

// The followers check their downloads against these.
std::string with_checksums(const Site& site, const IntentRecord& record, const std::string& text) {
  const std::vector<Field> files = parse_stored(text).elements();
  std::vector<uint32_t> crcs(files.size());
  cluster::Client client(
      site.caller, [&site] { return site.snapshot()->view; }, record.intent->zones.front(),
      record.tenant);
  parallel_for(files.size(), 4, [&](size_t i) {
    const ObjectVersion object = object_of(files[i]);
    crcs[i] = cluster::crc32c_by_nodes(client, object);
    const Place place = site.origins.locate(object.place);
    if (place.store->checksums(cluster::info_of(object)).crc32c.value_or(crcs[i]) != crcs[i])
      throw Error(Code::kCorrupt, "{}: as cached, it does not match its store's checksum",
                  place.key);
  });
  Json result = Json::parse(text);
  for (size_t i = 0; i < crcs.size(); ++i) result[i]["crc32c"] = crcs[i];
  return dump_json(result);
}

const IntentRecord* intent_of(const Snapshot& known, const ReleaseRecord& release) {
  const auto found = known.intents.find(release.intent);
  return found == known.intents.end() ? nullptr : found->second.get();
}

bool is_loaded(const Snapshot& known, const IntentRecord* record) {
  return record != nullptr && record->state == IntentState::kReady &&
         record->stamp == record->stamp_under(*known.view);
}

void fail(db::Transaction& t, const std::string& channel, const ReleaseRecord& release,
          const std::string& problem) {
  if (t.query("UPDATE channels SET next = 0 WHERE name = $1 AND next = $2 RETURNING name",
              {channel, release.number})
          .empty())
    return;
  close_release(t, channel, static_cast<int64_t>(release.number), "failed", problem);
}

bool finish_loading(const Site& site, const Snapshot& known, const std::string& channel,
                    const ReleaseRecord& release) {
  const IntentRecord* const record = intent_of(known, release);
  const bool is_whole = is_loaded(known, record);
  if (record != nullptr && !is_whole && record->state != IntentState::kPartial) return false;
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query(
        R"(SELECT r.files, i.problem, i.state FROM releases r LEFT JOIN intents i ON i.id = r.intent
                      WHERE r.channel = $1 AND r.number = $2)",
        {channel, release.number});
  });
  if (rows.empty()) return false;
  std::string problem =
      rows[0].text(1).empty() ? "its intent is " + rows[0].text(2) : rows[0].text(1);
  std::string files;
  try {
    if (is_whole) files = with_checksums(site, *record, rows[0].text(0));
  } catch (const Error& failure) {
    if (failure.code() == Code::kIo || failure.code() == Code::kCancelled) throw;
    problem = failure.what();
  }
  site.catalog.decide([&](db::Transaction& t) {
    if (t.query("SELECT 1 FROM releases WHERE channel = $1 AND number = $2 AND state = 'loading'",
                {channel, release.number})
            .empty()) {
      return;
    }
    if (files.empty()) {
      fail(t, channel, release, problem);
    } else {
      t.execute(
          "UPDATE releases SET state = 'announced', files = $3 WHERE channel = $1 AND number = $2",
          {channel, release.number, files});
    }
  });
  return true;
}

// How an announced release stands with the living followers.
struct Poll {
  int64_t ready = 0;
  int64_t others = 0;
  int64_t failing = 0;  // Of the others.
  bool has_patience = true;
  bool goes_back = false;
};

Poll poll(db::Transaction& t, const Snapshot& known, const std::string& channel,
          const ReleaseRecord& release) {
  Poll result;
  // Followers are silent while the catalog is down.
  const int64_t since_ms = known.is_steady ? t.now_ms() - kFollowerLifeMs : 0;
  for (const db::Row& row : t.query(
           R"(SELECT tenant, ready, COUNT(*), COUNT(CASE WHEN problem LIKE $3 THEN 1 END)
              FROM followers WHERE channel = $1 AND seen_ms > $2 GROUP BY tenant, ready)",
           {channel, since_ms, fmt::format("release {}:%", release.number)})) {
    const auto tenant = known.tenants.find(row.text(0));
    if (tenant == known.tenants.end() || !tenant->second->may_read(release.place)) continue;
    const bool is_ready = std::cmp_equal(row.integer(1), release.number);
    (is_ready ? result.ready : result.others) += row.integer(2);
    if (!is_ready) result.failing += row.integer(3);
  }
  for (const db::Row& row : t.query("SELECT first_ready_ms, patience_ms, back_to FROM releases "
                                    "WHERE channel = $1 AND number = $2",
                                    {channel, release.number})) {
    result.has_patience = row.integer(0) == 0 || t.now_ms() - row.integer(0) < row.integer(1);
    result.goes_back = row.integer(2) > 0;
  }
  return result;
}

// Why the cluster cannot give a rollback's files, or "" if it can. Nothing while that is not known.
std::optional<std::string> obstacle_to(const Site& site, const Snapshot& known,
                                       const std::string& channel, const ReleaseRecord& release) {
  const IntentRecord* const record = intent_of(known, release);
  if (is_loaded(known, record)) return "";
  if (record != nullptr ? record->state != IntentState::kPartial : !site.origins.has(release.place))
    return std::nullopt;
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows =
        t.query(R"(SELECT r.files, i.problem FROM releases r LEFT JOIN intents i ON i.id = r.intent
                      WHERE r.channel = $1 AND r.number = $2)",
                {channel, release.number});
  });
  if (rows.empty()) return std::nullopt;
  if (record != nullptr) return "it cannot be loaded: " + rows[0].text(1);
  for (const Field& file : parse_stored(rows[0].text(0)).elements()) {
    const ObjectVersion object = object_of(file);
    const auto now = site.origins.locate(object.place).stat();
    if (!now || cluster::version_of(*now, object.place) != object)
      return fmt::format("{}: was {}", printable(object.place), now ? "replaced" : "removed");
  }
  return "";
}

// When every living follower is ready, or the first has waited long enough for the stragglers.
bool switch_if_ready(const Site& site, const Snapshot& known, const std::string& channel,
                     const ReleaseRecord& release) {
  Poll followers;
  site.catalog.read([&](db::Transaction& t) { followers = poll(t, known, channel, release); });
  // A rollback was announced unseen, and must not replace the live release if nobody can have it.
  if (followers.goes_back && followers.ready == 0 && followers.failing == followers.others) {
    const std::optional<std::string> obstacle = obstacle_to(site, known, channel, release);
    if (!obstacle) return false;
    if (!obstacle->empty()) {
      site.catalog.decide([&](db::Transaction& t) { fail(t, channel, release, *obstacle); });
      return true;
    }
  }
  if (followers.others > 0 && (followers.ready == 0 || followers.has_patience)) return false;
  site.catalog.decide([&](db::Transaction& t) {
    for (const db::Row& row : t.query("SELECT live FROM channels WHERE name = $1 AND next = $2",
                                      {channel, release.number})) {
      close_release(t, channel, row.integer(0), "replaced");
      if (followers.goes_back) {
        t.execute(R"(UPDATE releases SET rejected = 1 WHERE channel = $1 AND number <> $3
                     AND files = (SELECT files FROM releases WHERE channel = $1 AND number = $2))",
                  {channel, row.integer(0), release.number});
      }
      t.execute("UPDATE channels SET live = next, next = 0 WHERE name = $1", {channel});
      t.execute(
          "UPDATE releases SET state = 'live', live_ms = $3 WHERE channel = $1 AND number = $2",
          {channel, release.number, t.now_ms() + (followers.ready > 1 ? kNoticeMs : 0)});
    }
  });
  return true;
}

}  // namespace

Json hear_follower(Site& site, const Tenant& tenant, const std::string& channel,
                   const std::string& id, const std::optional<Field>& body) {
  if (body) body->allow_only({"ready", "serving", "problem"});
  const auto number = [&body](const char* key) {
    const auto field = body->find(key);
    return field ? field->integer(0, 1LL << 62U) : 0;
  };
  heading_of(*site.snapshot(), tenant, channel);  // It refuses one that has no grant.
  bool is_first_word = false;
  site.catalog.write([&](db::Transaction& t) {
    const db::Rows old = t.query(
        "DELETE FROM followers WHERE channel = $1 AND tenant = $2 AND id = $3 RETURNING ready",
        {channel, tenant.name, id});
    if (!body) return;
    if (old.empty() && t.query("SELECT COUNT(*) FROM followers WHERE tenant = $1", {tenant.name})
                               .at(0)
                               .integer(0) >= kMostFollowersOfTenant)
      throw Error(Code::kDenied, "a tenant may have {} followers",
                  format_count(kMostFollowersOfTenant));
    const auto problem = body->find("problem");
    t.execute("INSERT INTO followers VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
              {channel, tenant.name, id, number("ready"), number("serving"),
               storable(problem ? problem->text().substr(0, 300) : ""), t.now_ms()});
    is_first_word = old.empty() || !std::cmp_equal(old[0].integer(0), number("ready"));
    const auto known = site.snapshot();
    const auto found = known->channels.find(channel);
    if (is_first_word && found != known->channels.end() &&
        tenant.may_read(found->second.next.place)) {
      t.execute(R"(UPDATE releases SET first_ready_ms = $3 WHERE channel = $1 AND number = $2
                   AND state = 'announced' AND first_ready_ms = 0)",
                {channel, number("ready"), t.now_ms()});
    }
  });
  const auto known = site.snapshot();
  const auto found = known->channels.find(channel);
  if (is_first_word && found != known->channels.end() && found->second.next.is_announced &&
      switch_if_ready(site, *known, channel, found->second.next)) {
    site.announce();
  }
  return heading_of(*site.snapshot(), tenant, channel);
}

Json heading_of(const Snapshot& known, const Tenant& tenant, const std::string& channel) {
  const auto found = known.channels.find(channel);
  const ChannelRecord record = found == known.channels.end() ? ChannelRecord() : found->second;
  if (record.live.number > 0 && !may_see(tenant, record)) tenant.check_read(record.live.place);
  const int64_t now_ms = known.now_ms + (since(known.taken_at) / std::chrono::milliseconds(1));
  return {{"live", record.live.number},
          {"wait_ms", std::clamp<int64_t>(record.live.live_ms - now_ms, 0, kNoticeMs)},
          {"next", record.next.is_announced ? record.next.number : 0}};
}

bool advance_channel(const Site& site, const std::string& channel) {
  const auto known = site.snapshot();
  const auto found = known->channels.find(channel);
  if (found == known->channels.end() || found->second.next.number == 0) return false;
  const ReleaseRecord& next = found->second.next;
  return (next.is_announced ? switch_if_ready : finish_loading)(site, *known, channel, next);
}

}  // namespace headrace::node
