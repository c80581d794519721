#include "node/channels.h"

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "base/text.h"
#include "node/ledger.h"
#include "store/glob.h"

namespace headrace::node {
namespace {

constexpr Duration kDefaultPatience = std::chrono::minutes(5);

constexpr size_t kMostFiles = 10'000;
constexpr int64_t kReleasesKept = 100;
constexpr int64_t kMostChannelsOfTenant = 256;

Error no_such(const std::string& channel) {
  return Error(Code::kNotFound, "there is no channel {}", quote(channel))
      .with_hint("`headrace channels` lists them");
}

void check_owner(const Tenant& tenant, const std::string& channel, const std::string& owner) {
  if (!tenant.is_admin && owner != tenant.name)
    throw Error(Code::kDenied, "the channel {} belongs to the tenant {}", quote(channel),
                quote(owner));
}

struct Release {
  Admitted admitted;
  std::string files;
  Duration patience{};
  int64_t back_to = 0;  // The release that it brings back.
};

// Runs `choose` in a decision, unless the request has been seen. It returns a release's number.
Json decide_release(
    Site& site, const Tenant& tenant, const std::string& channel, const Field& body,
    const std::function<int64_t(db::Transaction&, const std::string& request)>& choose) {
  const auto given = body.find("request");
  const std::string request = given ? read_plain_name(*given) : random_id();
  db::Rows rows;
  site.catalog.decide([&](db::Transaction& t) {
    for (const db::Row& row : t.query("SELECT tenant FROM channels WHERE name = $1", {channel}))
      check_owner(tenant, channel, row.text(0));
    const db::Rows seen = t.query("SELECT number FROM releases WHERE channel = $1 AND request = $2",
                                  {channel, request});
    const int64_t number = seen.empty() ? choose(t, request) : seen[0].integer(0);
    rows = t.query("SELECT number, place FROM releases WHERE channel = $1 AND number = $2",
                   {channel, number});
  });
  site.announce();
  return {{"channel", channel}, {"release", rows.at(0).integer(0)}, {"place", rows[0].text(1)}};
}

int64_t add_release(db::Transaction& t, const Site& site, const Tenant& tenant,
                    const std::string& channel, const std::string& request,
                    const Release& release) {
  t.execute("INSERT INTO channels VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING",
            {channel, tenant.name});
  if (t.query("SELECT COUNT(*) FROM channels WHERE tenant = $1", {tenant.name}).at(0).integer(0) >
      kMostChannelsOfTenant)
    throw Error(Code::kDenied, "a tenant may have {} channels", kMostChannelsOfTenant);
  const db::Row row = t.query("SELECT next, live FROM channels WHERE name = $1", {channel}).at(0);
  close_release(t, channel, row.integer(0), "abandoned");
  std::string intent;
  try {
    intent = insert_intent(t, site, tenant, release.admitted, false);
  } catch (const Error& problem) {
    // A full cache must not stand in a rollback's way.
    if (problem.code() != Code::kDenied || release.back_to == 0) throw;
  }
  const int64_t number =
      t.query("SELECT MAX(number) FROM releases WHERE channel = $1", {channel}).at(0).integer(0) +
      1;
  t.post(R"(INSERT INTO releases (channel, number, place, intent, state, files, spec, patience_ms,
                                  created_ms, request, back_to)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11))",
         {channel, number, release.admitted.summary, intent,
          release.back_to > 0 ? "announced" : "loading", release.files,
          dump_json(as_json(release.admitted.intent)),
          release.patience / std::chrono::milliseconds(1), t.now_ms(), request, release.back_to});
  t.post("UPDATE channels SET next = $2 WHERE name = $1", {channel, number});
  t.post("DELETE FROM releases WHERE channel = $1 AND number <= $2 AND number <> $3",
         {channel, number - kReleasesKept, row.integer(1)});
  return number;
}

// Release `to`; or with 0 the last that was live, and has not been gone back from.
Release earlier_release(db::Transaction& t, const Site& site, const Tenant& tenant,
                        const std::string& channel, uint64_t to) {
  const db::Rows rows = t.query(R"(SELECT place, files, spec, patience_ms, number FROM releases
      WHERE channel = $1 AND live_ms > 0 AND (number = $2 OR ($2 = 0 AND rejected = 0
        AND files <> (SELECT files FROM releases WHERE channel = $1 AND state = 'live')))
      ORDER BY number DESC LIMIT 1)",
                                {channel, to});
  if (rows.empty()) {
    throw Error(Code::kNotFound, "the channel {} has no {} to go back to", quote(channel),
                to > 0 ? fmt::format("release {} that was live", to) : "earlier release");
  }
  Release release{{read_intent(parse_stored(rows[0].text(2))), rows[0].text(0)},
                  rows[0].text(1),
                  std::chrono::milliseconds(rows[0].integer(3)),
                  rows[0].integer(4)};
  Admitted& admitted = release.admitted;
  admitted.intent.priority = std::min(admitted.intent.priority, tenant.priority);
  admitted.intent.copies = std::min(admitted.intent.copies, tenant.copies);
  for (const Field& file : parse_stored(release.files).elements())
    admitted.bytes += admitted.files.emplace_back(object_of(file)).size;
  std::ranges::sort(admitted.files);
  check_files(site, tenant, admitted.intent, admitted.files);
  return release;
}

Json describe(db::Transaction& t, const Snapshot& known, const std::string& channel) {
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
  for (const db::Row& row : t.query(R"(SELECT id, ready, serving, problem, tenant FROM followers
           WHERE channel = $1 AND seen_ms > $2 ORDER BY id LIMIT 20000)",
                                    {channel, t.now_ms() - kFollowerLifeMs})) {
    const auto tenant = known.tenants.find(row.text(4));
    const auto record = known.channels.find(channel);
    if (tenant == known.tenants.end() ||
        (record != known.channels.end() && !may_see(*tenant->second, record->second)))
      continue;
    result["followers"].push_back({{"id", row.text(0)},
                                   {"ready", or_null(row.integer(1))},
                                   {"serving", or_null(row.integer(2))},
                                   {"problem", row.text(3)}});
  }
  return result;
}

}  // namespace

bool may_see(const Tenant& tenant, const ChannelRecord& channel) {
  return tenant.name == channel.tenant || tenant.may_read(channel.live.place) ||
         tenant.may_read(channel.next.place);
}

void close_release(db::Transaction& t, const std::string& channel, int64_t number,
                   std::string_view state, const std::string& problem) {
  for (const db::Row& row : t.query("UPDATE releases SET state = $3, problem = $4 WHERE channel = "
                                    "$1 AND number = $2 RETURNING intent",
                                    {channel, number, state, storable(problem)})) {
    end_intent(t, row.text(0), problem.empty() ? IntentState::kDone : IntentState::kFailed,
               problem);
  }
}

ObjectVersion object_of(const Field& file) {
  return {percent_decode(file["place"].text()), file["version"].text(), file["size"].integer()};
}

Json publish(Site& site, const Tenant& tenant, const std::string& channel, const Field& body) {
  body.allow_only({"place", "zones", "copies", "priority", "patience", "request"});
  Json asked = body.json();
  asked.erase("patience");
  asked.erase("request");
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
  return decide_release(site, tenant, channel, body,
                        [&](db::Transaction& t, const std::string& request) {
                          return add_release(t, site, tenant, channel, request, release);
                        });
}

// It is announced at once: the followers are likely to have it still.
Json roll_back(Site& site, const Tenant& tenant, const std::string& channel, const Field& body) {
  body.allow_only({"to", "patience", "request"});
  const auto to = body.find("to");
  return decide_release(
      site, tenant, channel, body, [&](db::Transaction& t, const std::string& request) {
        const db::Rows rows =
            t.query(R"(SELECT c.live, c.next, r.back_to FROM channels c LEFT JOIN releases r
        ON r.channel = c.name AND r.number = c.next WHERE c.name = $1)",
                    {channel});
        if (rows.empty()) throw no_such(channel);
        const auto [live, next] = std::pair(rows[0].integer(0), rows[0].integer(1));
        if (!to && rows[0].integer(2) > 0) return next;  // It is going back already.
        if (!to && next > 0 && live > 0) {
          close_release(t, channel, next, "abandoned");
          t.post("UPDATE channels SET next = 0 WHERE name = $1", {channel});
          t.post("UPDATE releases SET request = $3 WHERE channel = $1 AND number = $2",
                 {channel, live, request});
          return live;
        }
        Release release =
            earlier_release(t, site, tenant, channel, to ? to->integer(1, 1LL << 62U) : 0);
        if (const auto patience = body.find("patience")) release.patience = patience->duration();
        return add_release(t, site, tenant, channel, request, release);
      });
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
  site.catalog.read([&](db::Transaction& t) { result = describe(t, *site.snapshot(), channel); });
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

}  // namespace headrace::node
