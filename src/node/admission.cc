#include "node/admission.h"

#include <set>

#include "base/checksum.h"
#include "base/text.h"
#include "checkpoint/names.h"
#include "cluster/prefix.h"
#include "dataset/file_set.h"
#include "node/copier.h"
#include "node/copies.h"
#include "plan/run.h"
#include "store/glob.h"
#include "store/links.h"

namespace headrace::node {
namespace {

constexpr Duration kLongestListing = std::chrono::seconds(60);
// Every node has every live intent's files, and works out every plan of its zone. A checkpoint of
// 20,000 ranks has 100,001, and a restore names most of them a second time.
constexpr uint64_t kMostFilesOfTenant = 200'000;
constexpr uint64_t kMostFiles = 300'000;
constexpr uint64_t kMostPlansOfTenant = 16;
constexpr uint64_t kMostPlans = 64;
constexpr uint64_t kMostStateBytes = 24 * kMiB;

std::string tidy(const std::string& typed) {
  const cluster::Typed parts = cluster::split_typed(typed);
  std::string_view key = parts.key;
  while (key.size() > 1 && key.ends_with('/')) key.remove_suffix(1);
  return fmt::format("{}{}", key, parts.query);
}

void check_zones(const cluster::View& view, const Intent& intent, const std::string& place) {
  const cluster::View::Pool* const pool = view.pool_of(place);
  for (const std::string& zone : intent.zones) {
    if (pool != nullptr && pool->size_of(zone) > 0) continue;
    throw Error(Code::kDenied, "{}: no node in zone {} reads it", printable(place), quote(zone))
        .with_hint("`headrace status` lists the zones and their origins");
  }
}

void check_crossing(const Site& site, const Tenant& tenant, const Intent& intent,
                    const std::string& place) {
  const auto known = site.snapshot();
  const cluster::View::Pool* const pool = known->view->pool_of(place);
  for (const std::string& zone : intent.zones) {
    known->check_zone(place, zone);
    if (tenant.bandwidth == 0 && pool != nullptr && !pool->origin.zone.empty() &&
        pool->origin.zone != zone) {
      throw Error(Code::kDenied,
                  "{}: is not in zone {}, and the tenant {} has no bandwidth between zones",
                  printable(place), quote(zone), quote(tenant.name));
    }
  }
}

void admit_plan(const Site& site, const Tenant& tenant, Admitted& admitted) {
  const Intent& intent = admitted.intent;
  if (intent.is_running && intent.priority == Priority::kUrgent)
    throw Error(Code::kUsage, "a running plan never ends, so it cannot be urgent");
  const State state = decode_state(intent.state, "the plan's state");
  admitted.step = state.step;
  const auto view = site.snapshot()->view;
  for (const auto& [name, share] : state.run.edits.back().curriculum.sources) {
    const std::string place = cluster::without_links(state.run.sources.at(name).place);
    if (view->pool_of(place) == nullptr) continue;
    tenant.check_read(place);
    check_zones(*view, intent, place);
    check_crossing(site, tenant, intent, place);
    if (admitted.summary.empty()) admitted.summary = place;
  }
  if (admitted.summary.empty())
    throw Error(Code::kDenied, "none of the plan's sources is in an origin of the cluster");
}

void admit_checkpoint(const Site& site, const Tenant& tenant, Intent& intent) {
  if (!checkpoint::Attempt::named(site.origins.locate(intent.place).name()))
    throw Error(Code::kUsage, "{}: is not the folder of one checkpoint", printable(intent.place));
  if (intent.destination.empty()) return;
  intent.destination = tidy(intent.destination);
  const auto known = site.snapshot();
  if (!cluster::is_clean(intent.destination) || writing_zone(*known->view, intent).empty()) {
    throw Error(Code::kDenied, "{}: no node has both it and the checkpoint among its origins",
                printable(intent.destination));
  }
  if (cluster::covers(intent.destination, intent.place))
    throw Error(Code::kUsage, "{}: cannot be copied into its own place", printable(intent.place));
  tenant.check_write(intent.destination);
  known->check_zone(intent.place, known->view->pool_of(intent.destination)->origin.zone);
  const Intent through{.zones = {writing_zone(*known->view, intent)}};
  check_zones(*known->view, through, intent.place);
  check_crossing(site, tenant, through, intent.place);
}

void list_files(const Site& site, const Tenant& tenant, Admitted& admitted) {
  const Intent& intent = admitted.intent;
  const TimeLimit limit(kLongestListing, fmt::format("{}: listing it", printable(intent.place)));
  const Opener opener = site.origins_for(tenant.name, kMostFilesOfTenant / 4 * 5);
  const Place place = opener(intent.place);
  tenant.check_read(site.origins.resolve(fixed_folder(place).value_or(place).typed()).typed());
  std::set<ObjectVersion> found;
  for (const auto& [typed, file] :
       find_file_set(opener, place, [](const Place&) { return true; })) {
    const ObjectInfo& info = file.second;
    if (!is_included(intent, info.key)) continue;
    if (info.version.empty())
      throw Error(Code::kDenied, "{}: has no version, so it cannot be cached", printable(typed));
    const std::string real = site.origins.resolve(typed).typed();
    admitted.listed.emplace(info.key, cluster::version_of(info, real));
    if (found.insert(cluster::version_of(info, real)).second) admitted.bytes += info.size;
  }
  if (found.empty())
    throw Error(Code::kNotFound, "{}: no such file, and no file in it or like it to ask for",
                printable(place.key));
  admitted.files.assign(found.begin(), found.end());
  check_files(site, tenant, intent, admitted.files);
}

uint32_t copies_for(const cluster::View& view, const Tenant& tenant, const Admitted& admitted) {
  uint64_t blocks = 0;
  for (const ObjectVersion& file : admitted.files) blocks += file.blocks();
  const cluster::View::Pool* const pool = view.pool_of(admitted.summary);
  uint64_t nodes = 1;
  for (const std::string& zone : admitted.intent.zones)
    nodes = std::max(nodes, pool->size_of(zone));
  return copies_for_readers(admitted.intent.readers, blocks, nodes, tenant.copies);
}

uint64_t capacity_of(db::Transaction& t, const cluster::View& view, const std::string& zone) {
  uint64_t bytes = 0;
  for (const db::Row& row : t.query("SELECT id, stats FROM nodes")) {
    const cluster::Member* const member = view.find(row.text(0));
    if (member != nullptr && member->zone == zone && !member->is_draining)
      bytes += parse_stored(row.text(1))["capacity_bytes"].integer();
  }
  return bytes;
}

void check_count(std::string_view what, const Tenant& tenant, uint64_t own, uint64_t most_own,
                 uint64_t all, uint64_t most) {
  if (own <= most_own && all <= most) return;
  throw Error(Code::kDenied, "{} may have {} {}, and this would make {}",
              own > most_own ? "the tenant " + quote(tenant.name) : "the cluster",
              format_count(own > most_own ? most_own : most), what,
              format_count(own > most_own ? own : all))
      .with_hint("`headrace intents` lists them, and `headrace intents cancel ID` ends one");
}

void check_room(db::Transaction& t, const cluster::View& view, const Tenant& tenant,
                const Intent& intent, const std::string& zone, uint64_t bytes, uint64_t kept) {
  const uint64_t needed = bytes * copies_in(view, intent, zone);
  if (needed == 0) return;
  // Blocks fall on nodes by chance, so the last tenth cannot be counted on.
  const uint64_t room = capacity_of(t, view, zone) / 10 * 9;
  if (kept + needed <= std::min(room, tenant.cache_bytes)) return;
  throw Error(Code::kDenied, "{}: needs {} in zone {}, where the tenant {} keeps {}, and {} {}",
              printable(intent.place), format_size(needed), quote(zone), quote(tenant.name),
              format_size(kept),
              tenant.cache_bytes < room ? "its cache quota is" : "the nodes have room for",
              format_size(std::min(room, tenant.cache_bytes)))
      .with_hint("ask for fewer copies or files, or cancel another intent");
}

}  // namespace

bool is_included(const Intent& intent, std::string_view key) {
  const std::string_view name = key.substr(key.rfind('/') + 1);
  return intent.include.empty() || std::ranges::any_of(intent.include, [name](auto& start) {
           return name.starts_with(start);
         });
}

uint64_t copies_in(const cluster::View& view, const Intent& intent, const std::string& zone) {
  const cluster::View::Pool* const pool = view.pool_of(intent.place);
  if (pool == nullptr || intent.replication > 0 || std::ranges::count(intent.zones, zone) == 0 ||
      pool->size_of(zone) == 0) {
    return 0;
  }
  return std::min<uint64_t>(std::max(intent.copies, pool->zones.at(zone)[0]->copies),
                            pool->size_of(zone));
}

void check_files(const Site& site, const Tenant& tenant, const Intent& intent, const Files& files) {
  for (const ObjectVersion& file : files) {
    tenant.check_read(file.place);
    if (intent.replication > 0) {
      tenant.check_write(file.place);
    } else {
      check_crossing(site, tenant, intent, file.place);
    }
  }
}

Admitted admit(const Site& site, const Tenant& tenant, Intent given) {
  Admitted admitted{std::move(given)};
  Intent& intent = admitted.intent;
  if (intent.priority > tenant.priority) {
    throw Error(Code::kDenied, "the tenant {} may ask for {} priority at most, not {}",
                quote(tenant.name), name_of(tenant.priority), name_of(intent.priority));
  }
  if (const uint32_t copies = std::max(intent.copies, intent.replication); copies > tenant.copies) {
    throw Error(Code::kDenied, "the tenant {} may ask for {} copies at most, not {}",
                quote(tenant.name), tenant.copies, copies);
  }
  if (intent.copies > 0 && intent.readers > 0)
    throw Error(Code::kUsage, "give copies or readers, and not both");
  if (intent.zones.empty() && intent.destination.empty()) intent.zones = {site.self.zone};
  if (intent.kind == Intent::Kind::kPlan) {
    admit_plan(site, tenant, admitted);
    return admitted;
  }
  admitted.summary = intent.place = tidy(intent.place);
  const Place place = site.origins.locate(intent.place);
  tenant.check_read(intent.place);
  // Its files are not resolved one by one, and a client may not know a volume's links.
  if (intent.kind == Intent::Kind::kCheckpoint && is_in_volume(intent.place)) {
    intent.place = site.origins.resolve(intent.place).key;
    tenant.check_read(intent.place);
  }
  const auto view = site.snapshot()->view;
  if (intent.replication == 0) {
    check_zones(*view, intent, intent.place);
    check_crossing(site, tenant, intent, intent.place);
  }
  if (intent.kind == Intent::Kind::kCheckpoint) {
    admit_checkpoint(site, tenant, intent);
  } else {
    list_files(site, tenant, admitted);
  }
  if (intent.replication > 0) {
    const Place first = site.origins.locate(admitted.files.front().place);
    if (!first.store->replication(first.key)) {
      throw Error(Code::kUsage, "{}: only files on HDFS have a replication", printable(place.key))
          .with_hint("ask for copies in the nodes' caches instead");
    }
  } else if (intent.copies == 0) {
    intent.copies = copies_for(*view, tenant, admitted);
  }
  return admitted;
}

void check_intent_count(const Tenant& tenant, uint64_t count) {
  check_count("live intents", tenant, count, tenant.intents, 0, 0);
}

std::string content_of(const Files& files) { return digest_of(encode_files(files)); }

void check_quotas(db::Transaction& t, const Site& site, const Tenant& tenant, const std::string& id,
                  const Intent& intent, uint64_t bytes, const Files& files) {
  const auto view = site.snapshot()->view;
  const bool is_plan = intent.kind == Intent::Kind::kPlan;
  struct Counts {
    uint64_t intents, files, plans, state_bytes;
  } own{1, files.size(), is_plan ? 1U : 0U, intent.state.size()}, all = own;
  // By zone and content: the same files, asked for again, take no more room.
  std::map<std::string, std::map<std::string, uint64_t>> kept;
  const std::string content = content_of(files);
  for (const db::Row& row :
       t.query(R"(SELECT tenant, bytes, file_count, CASE WHEN kind = 'plan' THEN LENGTH(spec) END,
                  CASE WHEN tenant = $2 AND bytes > 0 THEN brief END,
                  CASE WHEN kind = 'files' THEN content ELSE id END
                  FROM intents WHERE ended_ms = 0 AND id <> $1)",
               {id, tenant.name})) {
    for (Counts* counts :
         row.text(0) == tenant.name ? std::vector{&own, &all} : std::vector{&all}) {
      *counts = {counts->intents + 1, counts->files + row.integer(2),
                 counts->plans + (row.is_null(3) ? 0 : 1), counts->state_bytes + row.integer(3)};
    }
    if (row.is_null(4)) continue;
    const Intent other = read_intent(parse_stored(row.text(4)));
    for (const std::string& zone : other.zones) {
      uint64_t& most = kept[zone][row.text(5)];
      most = std::max<uint64_t>(most, row.integer(1) * copies_in(*view, other, zone));
    }
  }
  check_intent_count(tenant, own.intents);
  if (is_plan) {
    check_count("live plans", tenant, own.plans, kMostPlansOfTenant, all.plans, kMostPlans);
    check_count("bytes of plans' states", tenant, own.state_bytes, kMostStateBytes / 4,
                all.state_bytes, kMostStateBytes);
  } else {
    check_count("files in live intents", tenant, own.files, kMostFilesOfTenant, all.files,
                kMostFiles);
  }
  for (const std::string& zone : intent.zones) {
    uint64_t other_bytes = 0;
    for (const auto& [name, size] : kept[zone]) other_bytes += name == content ? 0 : size;
    check_room(t, *view, tenant, intent, zone, bytes, other_bytes);
  }
}

}  // namespace headrace::node
