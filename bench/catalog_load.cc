// Does to a real catalog what the nodes of a large cluster do, one kind of transaction at a time,
// with the nodes' own code. bench/simulation/catalog.py takes the server's CPU time.
//
// Usage: bench_catalog_load CATALOG NODES ACTION SECONDS. Prints how many it made.
#include <nlohmann/json.hpp>

#include "node/ledger.h"
#include "node/roster.h"
#include "node/status.h"
#include "open/opener.h"

namespace headrace::node {
namespace {

constexpr Duration kDeadAfter = std::chrono::hours(1);

std::vector<cluster::Member> members_of(size_t count) {
  std::vector<cluster::Member> members;
  members.reserve(count);
  for (size_t number = 0; number < count; ++number) {
    members.push_back(
        {.id = fmt::format("{:012x}", number),
         .url = parse_url(fmt::format("http://node-{}.internal:7400", number)).value_or(Url()),
         .zone = "a",
         .started_ms = 1'800'000'000'000,
         .origins = {{"s3://origin", "", "a"}, {"headrace://", "", "a"}}});
  }
  return members;
}

uint64_t run(const std::string& catalog, size_t count, std::string_view action, Duration time) {
  Site site({.catalog = catalog, .disk_bytes = 0}, Url(), make_opener());
  const std::vector<cluster::Member> members = members_of(count);
  const std::string stats = dump_json(stats_of(site, {}));
  const Traffic traffic{{{"a", {{"job", 1e9}}}}};
  const IntentRecord record{.id = "intent",
                            .place = "s3://origin",
                            .intent = std::make_shared<const Intent>(Intent{.zones = {"a"}})};
  const std::string stamp = record.stamp_under(cluster::View(members));
  const auto beat = [&](const cluster::Member& member) {
    site.catalog.beat([&](db::Transaction& t) {
      write_heartbeat(t, member, stats, traffic);
      write_reports(t, member.id, {{record.id, stamp}});
    });
  };
  if (action == "enlist") {
    std::ranges::for_each(members, beat);
    return count;
  }
  const Snapshot known = site.catalog.load({}, kDeadAfter, true);
  if (known.view->members().size() != count) throw Error(Code::kUsage, "enlist them first");
  const Snapshot before{.view = std::make_shared<const cluster::View>(members_of(count - 1))};
  const std::map<std::string_view, std::function<void(const cluster::Member&)>> actions{
      {"heartbeat", beat},
      {"reading", [&](auto& self) { site.catalog.load(known, kDeadAfter, true, self); }},
      {"change", [&](auto& self) { site.catalog.load(before, kDeadAfter, true, self); }},
      {"first", [&](auto& self) { site.catalog.load({}, kDeadAfter, true, self); }},
      {"tally", [&](auto&) { tally(site, known, record); }}};
  uint64_t made = 0;
  for (const auto start = Clock::now(); since(start) < time; ++made)
    actions.at(action)(members[made % count]);
  return made;
}

}  // namespace
}  // namespace headrace::node

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  fmt::print("{}\n", headrace::node::run(argv[1], std::stoul(argv[2]), argv[3],
                                         std::chrono::seconds(std::stoul(argv[4]))));
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
