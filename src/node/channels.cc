#include "node/channels.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/workers.h"
#include "cluster/cluster_reader.h"
#include "node/ledger.h"
#include "store/glob.h"

namespace headrace::node {
namespace {

constexpr Duration kDefaultPatience = std::chrono::minutes(5);
constexpr int64_t kFollowerLifeMs = 10'000;
// Long enough for every follower to hear of it.
constexpr int64_t kNoticeMs = 2000;
constexpr size_t kMostFiles = 10'000;
constexpr int64_t kReleasesKept = 100;
constexpr int64_t kMostChannelsOfTenant = 256;
constexpr int64_t kMostFollowersOfTenant = 100'000;

Error no_such(const std::string& channel) {
  return Error(Code::kNotFound, "there is no channel {}", quote(channel))
      .with_hint("`headrace channels` lists them");
}

void check_owner(const Tenant& tenant, const std::string& channel, const std::string& owner) {
  if (!tenant.is_admin && owner != tenant.name)
    throw Error(Code::kDenied, "the channel {} belongs to the tenant {}", quote(channel),
                quote(owner));
}

bool may_see(const Tenant& tenant, const ChannelRecord& channel) {
  return tenant.name == channel.tenant || tenant.may_read(channel.live.place) ||
         tenant.may_read(channel.next.place);
}

// Its intent ends too.
void close_release(db::Transaction& t, const std::string& channel, int64_t number,
                   std::string_view state, const std::string& problem = "") {
  for (const db::Row& row : t.query("UPDATE releases SET state = $3, problem = $4 WHERE channel = "
                                    "$1 AND number = $2 RETURNING intent",
                                    {channel, number, state, storable(problem)})) {
    end_intent(t, row.text(0), problem.empty() ? IntentState::kDone : IntentState::kFailed,
               problem);
  }
}

struct Release {
  Admitted admitted;
  std::string files;
  Duration patience;
  bool is_announced = false;
};

Json add_release(Site& site, const Tenant& tenant, const std::string& channel,
                 const Release& release) {
  int64_t number = 0;
  site.catalog.decide([&](db::Transaction& t) {
    t.execute("INSERT INTO channels VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING",
              {channel, tenant.name});
    if (t.query("SELECT COUNT(*) FROM channels WHERE tenant = $1", {tenant.name}).at(0).integer(0) >
        kMostChannelsOfTenant)
      throw Error(Code::kDenied, "a tenant may have {} channels", kMostChannelsOfTenant);
    const db::Row row =
        t.query("SELECT tenant, next, live FROM channels WHERE name = $1", {channel}).at(0);
    check_owner(tenant, channel, row.text(0));
    close_release(t, channel, row.integer(1), "abandoned");
    const std::string intent = release.admitted.files.empty()
                                   ? ""
                                   : insert_intent(t, site, tenant, release.admitted, false);
    number =
        t.query("SELECT MAX(number) FROM releases WHERE channel = $1", {channel}).at(0).integer(0) +
        1;
    t.execute(
        R"(INSERT INTO releases (channel, number, place, intent, state, files, spec, patience_ms, created_ms)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9))",
        {channel, number, release.admitted.summary, intent,
         release.is_announced ? "announced" : "loading", release.files,
         dump_json(as_json(release.admitted.intent)),
         release.patience / std::chrono::milliseconds(1), t.now_ms()});
    t.execute("UPDATE channels SET next = $2 WHERE name = $1", {channel, number});
    t.execute("DELETE FROM releases WHERE channel = $1 AND number <= $2 AND number <> $3",
              {channel, number - kReleasesKept, row.integer(2)});
  });
  site.announce();
  return {{"channel", channel}, {"release", number}, {"place", release.admitted.summary}};
}

ObjectVersion object_of(const Field& file) {
  return {percent_decode(file["place"].text()), file["version"].text(), file["size"].integer()};
}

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
    if (place.store->checksums({place.key, object.size, object.version}).crc32c.value_or(crcs[i]) !=
        crcs[i])
      throw Error(Code::kCorrupt, "{}: as cached, it does not match its store's checksum",
                  place.key);
  });
  Json result = Json::parse(text);
  for (size_t i = 0; i < crcs.size(); ++i) result[i]["crc32c"] = crcs[i];
  return dump_json(result);
}

bool finish_loading(const Site& site, const Snapshot& known, const std::string& channel,
                    const ReleaseRecord& release) {
  const auto found = known.intents.find(release.intent);
  const IntentRecord* const record = found == known.intents.end() ? nullptr : found->second.get();
  const bool is_whole = record != nullptr && record->state == IntentState::kReady &&
                        record->stamp == record->stamp_under(*known.view);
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
      close_release(t, channel, static_cast<int64_t>(release.number), "failed", problem);
      t.execute("UPDATE channels SET next = 0 WHERE name = $1", {channel});
    } else {
      t.execute(
          "UPDATE releases SET state = 'announced', files = $3 WHERE channel = $1 AND number = $2",
          {channel, release.number, files});
    }
  });
  return true;
}

// When every living follower is ready, or the first has waited long enough for the stragglers.
bool switch_if_ready(const Site& site, const Snapshot& known, const std::string& channel,
                     const ReleaseRecord& release) {
  int64_t ready = 0;
  int64_t others = 0;
  int64_t waited_ms = 0;
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    ready = others = 0;
    // Followers are silent while the catalog is down.
    const int64_t since_ms = known.is_steady ? t.now_ms() - kFollowerLifeMs : 0;
    for (const db::Row& row : t.query(R"(SELECT tenant, ready, COUNT(*) FROM followers
           WHERE channel = $1 AND seen_ms > $2 GROUP BY tenant, ready)",
                                      {channel, since_ms})) {
      const auto tenant = known.tenants.find(row.text(0));
      if (tenant == known.tenants.end() || !tenant->second->may_read(release.place)) continue;
      (std::cmp_equal(row.integer(1), release.number) ? ready : others) += row.integer(2);
    }
    rows = t.query(
        "SELECT first_ready_ms, patience_ms FROM releases WHERE channel = $1 AND number = $2",
        {channel, release.number});
    waited_ms = rows.empty() || rows[0].integer(0) == 0 ? -1 : t.now_ms() - rows[0].integer(0);
  });
  if (rows.empty() || (others > 0 && (ready == 0 || waited_ms < rows[0].integer(1)))) return false;
  site.catalog.decide([&](db::Transaction& t) {
    for (const db::Row& row : t.query("SELECT live FROM channels WHERE name = $1 AND next = $2",
                                      {channel, release.number})) {
      close_release(t, channel, row.integer(0), "replaced");
      t.execute("UPDATE channels SET live = next, next = 0 WHERE name = $1", {channel});
      t.execute(
          "UPDATE releases SET state = 'live', live_ms = $3 WHERE channel = $1 AND number = $2",
          {channel, release.number, t.now_ms() + (ready > 1 ? kNoticeMs : 0)});
    }
  });
  return true;
}

Json describe(db::Transaction& t, const std::string& channel) {
  const db::Rows found =
      t.query("SELECT tenant, live, next FROM channels WHERE name = $1", {channel});
  if (found.empty()) throw no_such(channel);
  const auto or_null = [](int64_t number) { return number == 0 ? Json() : Json(number); };
  Json result = {{"channel", channel},
                 {"tenant", found[0].text(0)},
                 {"live", or_null(found[0].integer(1))},
                 {"next", or_null(found[0].integer(2))},
                 {"releases", Json::array()},
                 {"followers", Json::array()}};
  for (const db::Row& row :
       t.query(R"(SELECT number, place, state, problem, intent, created_ms FROM releases
                                       WHERE channel = $1 ORDER BY number)",
               {channel})) {
    result["releases"].push_back({{"release", row.integer(0)},
                                  {"place", row.text(1)},
                                  {"state", row.text(2)},
                                  {"problem", row.text(3)},
                                  {"intent", row.text(4)},
                                  {"published_at", static_cast<double>(row.integer(5)) / 1000}});
  }
  for (const db::Row& row : t.query(R"(SELECT id, ready, serving, problem FROM followers
           WHERE channel = $1 AND seen_ms > $2 ORDER BY id)",
                                    {channel, t.now_ms() - kFollowerLifeMs})) {
    result["followers"].push_back({{"id", row.text(0)},
                                   {"ready", or_null(row.integer(1))},
                                   {"serving", or_null(row.integer(2))},
                                   {"problem", row.text(3)}});
  }
  return result;
}

}  // namespace

Json publish(Site& site, const Tenant& tenant, const std::string& channel, const Field& body) {
  body.allow_only({"place", "zones", "copies", "priority", "patience"});
  Json asked = body.json();
  asked.erase("patience");
  const auto patience = body.find("patience");
  Release release{
      admit(site, tenant, read_intent(Field::adopt(asked, "the release", Code::kUsage))), "",
      patience ? patience->duration() : kDefaultPatience};
  const Place place = site.origins.locate(release.admitted.summary);
  if (release.admitted.listed.size() > kMostFiles)
    throw Error(Code::kDenied, "{}: a release may have {} files", place.key,
                format_count(kMostFiles));
  const Place root = release.admitted.listed.contains(place.key)
                         ? place.parent()
                         : fixed_folder(place).value_or(place);
  Json files = Json::array();
  for (const auto& [key, object] : release.admitted.listed) {
    if (!key.starts_with((root / "").key))
      throw Error(Code::kUsage, "{}: needs {}, which is outside it", place.key, printable(key));
    files.push_back({{"name", percent_encode(key.substr((root / "").key.size()), "/")},
                     {"place", percent_encode(object.place, "/:")},
                     {"version", object.version},
                     {"size", object.size}});
  }
  release.files = dump_json(files);
  return add_release(site, tenant, channel, release);
}

// It is announced at once: the followers are likely to have it still.
Json roll_back(Site& site, const Tenant& tenant, const std::string& channel, const Field& body) {
  body.allow_only({"to", "patience"});
  const auto to = body.find("to");
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    const db::Rows owner = t.query("SELECT tenant FROM channels WHERE name = $1", {channel});
    if (owner.empty()) throw no_such(channel);
    check_owner(tenant, channel, owner[0].text(0));
    // With a release on its way, going back means staying with the live one.
    rows = t.query(R"(SELECT r.place, r.files, r.spec, r.patience_ms FROM releases r, channels c
                      WHERE r.channel = $1 AND c.name = $1 AND r.live_ms > 0
                      AND (r.number = $2 OR ($2 = 0 AND (r.number <> c.live OR c.next > 0)))
                      ORDER BY r.number DESC LIMIT 1)",
                   {channel, to ? to->integer(1, 1LL << 62U) : 0});
  });
  if (rows.empty()) {
    throw Error(Code::kNotFound, "the channel {} has no {} that was ever live", quote(channel),
                to ? fmt::format("release {}", to->integer()) : "earlier release");
  }
  const auto patience = body.find("patience");
  Release release{{read_intent(parse_stored(rows[0].text(2))), rows[0].text(0)},
                  rows[0].text(1),
                  patience ? patience->duration() : std::chrono::milliseconds(rows[0].integer(3)),
                  true};
  Admitted& admitted = release.admitted;
  for (const Field& file : parse_stored(release.files).elements())
    admitted.bytes += admitted.files.emplace_back(object_of(file)).size;
  std::ranges::sort(admitted.files);
  check_files(site, tenant, admitted.intent, admitted.files);
  try {
    return add_release(site, tenant, channel, release);
  } catch (const Error& problem) {
    if (problem.code() != Code::kDenied) throw;
  }
  admitted.files.clear();  // A full cache must not stand in the way.
  return add_release(site, tenant, channel, release);
}

void remove_channel(Site& site, const Tenant& tenant, const std::string& channel) {
  site.catalog.decide([&](db::Transaction& t) {
    const db::Rows rows =
        t.query("SELECT tenant, live, next FROM channels WHERE name = $1", {channel});
    if (rows.empty()) throw no_such(channel);
    check_owner(tenant, channel, rows[0].text(0));
    for (const size_t column : {1, 2})
      close_release(t, channel, rows[0].integer(column), "removed");
    // The last stays, so that a follower never sees two releases with one number.
    t.execute(R"(DELETE FROM releases WHERE channel = $1
                 AND number < (SELECT MAX(number) FROM releases WHERE channel = $1))",
              {channel});
    t.execute(
        "UPDATE releases SET place = '', files = '[]', problem = '', state = 'removed', live_ms = "
        "0 WHERE channel = $1",
        {channel});
    t.execute("DELETE FROM channels WHERE name = $1", {channel});
  });
  site.announce();
}

Json describe_channel(const Site& site, const Tenant& tenant, const std::string& channel) {
  Json result;
  site.catalog.read([&](db::Transaction& t) { result = describe(t, channel); });
  const auto known = site.snapshot();
  const auto found = known->channels.find(channel);
  if (found == known->channels.end() || !may_see(tenant, found->second))
    check_owner(tenant, channel, result["tenant"].get<std::string>());
  return result;
}

Json list_channels(const Site& site, const Tenant& tenant) {
  Json rows = Json::array();
  const auto known = site.snapshot();
  for (const auto& [name, channel] : known->channels) {
    if (may_see(tenant, channel)) rows.push_back(describe_channel(site, tenant, name));
  }
  return rows;
}

Json describe_release(const Site& site, const Tenant& tenant, const std::string& channel,
                      uint64_t number) {
  db::Rows rows;
  site.catalog.read([&](db::Transaction& t) {
    rows = t.query(R"(SELECT place, files FROM releases WHERE channel = $1 AND number = $2
                      AND state IN ('announced', 'live', 'replaced'))",
                   {channel, number});
  });
  if (rows.empty())
    throw Error(Code::kNotFound, "the channel {} has announced no release {}", quote(channel),
                number);
  tenant.check_read(rows[0].text(0));
  return {{"release", number}, {"place", rows[0].text(0)}, {"files", Json::parse(rows[0].text(1))}};
}

Json hear_follower(Site& site, const Tenant& tenant, const std::string& channel,
                   const std::string& id, const std::optional<Field>& body) {
  if (body) body->allow_only({"ready", "serving", "problem"});
  const auto number = [&body](const char* key) {
    const auto field = body->find(key);
    return field ? field->integer(0, 1LL << 62U) : 0;
  };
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
               storable(problem ? problem->text() : ""), t.now_ms()});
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
