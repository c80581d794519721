// `volume member` and `repair`.
#include "cli/volume_pools.h"

#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_health.h"
#include "volume/pools/write_cache.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestConfigBytes = 4 * kMiB;

double parse_weight(const std::string& text) {
  char* end = nullptr;
  const double weight = std::strtod(text.c_str(), &end);
  if (*end == '\0' && weight >= 0.001 && weight <= 1e6) return weight;
  throw Error(Code::kUsage, "--weight must be from 0.001 to 1000000, not {}", quote(text));
}

// Paths in a file are from its own folder.
void anchor_places(std::vector<volume::PoolSpec>& pools, const std::string& folder) {
  for (volume::PoolSpec& pool : pools) {
    for (volume::MemberSpec& member : pool.members) {
      if (!has_scheme(member.place) && member.place.find_first_of("/~") != 0 &&
          !member.place.empty())
        member.place = folder + "/" + member.place;
    }
  }
}

int print_pools(const Context& context, const std::string& name) {
  const volume::Layout layout = volume::Layout::decode(catalog_of(context).get(name).pool);
  if (context.json) print_json({{"name", name}, {"pool", layout.summary()}});
  return 0;
}

}  // namespace

std::optional<volume::Wishes> wishes_of(const Context& context, const ClusterArguments& arguments) {
  std::optional<volume::Wishes> wishes;
  if (const auto typed = value_of(arguments, "config")) {
    const Place file = context.opener(*typed);
    wishes = volume::read_wishes(file.read(kLargestConfigBytes), file.key);
    if (wishes->pools && !file.is_remote()) anchor_places(*wishes->pools, file.parent().key);
  }
  for (const std::string& pool : arguments.lists.at("pool")) {
    if (!wishes) wishes.emplace();
    wishes->named_pools.push_back(volume::parse_pool(pool));
  }
  return wishes;
}

void warn_of_shared_disks(const volume::Layout& layout) {
  for (const volume::PoolSpec& pool : layout.pools) {
    std::map<dev_t, unsigned> counts;
    for (const volume::MemberSpec& member : pool.members) {
      struct stat status = {};
      if (pool.scheme.parity == 0 || !member.is_active() || has_scheme(member.place) ||
          ::stat(member.place.c_str(), &status) != 0 ||
          ++counts[status.st_dev] != pool.scheme.parity + 1) {
        continue;
      }
      warn(fmt::format("the pool {} would not survive the disk of {}, which has more than {}",
                       quote(pool.name), printable(member.place),
                       counted(pool.scheme.parity, "member")));
    }
  }
}

void change_layout(const Context& context, const std::string& name,
                   const std::function<volume::Layout(const volume::Layout&)>& change) {
  const volume::Volume volume = open_volume(context, name);
  const volume::Members& members = volume.pool()->members();
  const std::shared_ptr<const volume::Layout> before = members.layout();
  const volume::Layout after = change(*before);
  // A catalog that has lost its members must be able to say so.
  if (after.next_member > before->next_member) check_ownership(members);
  enlist_members(volume.description(), *before, after, context.opener);
  if (before->pools.size() == 1 && after.pools.size() > 1) begin_heat(volume.tables(), true);
  members.replace(*before, after);
  if (after.next_member > before->next_member) warn_of_shared_disks(after);
  if (context.json) return;
  note(context,
       fmt::format(
           "{} now has {}. Its nodes and mounts move the data, as `headrace volume repair` does.",
           name, after.summary()));
}

uint64_t rate_of(const ClusterArguments& arguments, const volume::Volume& volume) {
  const std::optional<std::string> rate = value_of(arguments, "rate");
  return rate ? parse_size(*rate) : volume.pool()->members().layout()->pace.bytes_per_second;
}

void print_problems(const volume::Tended& tended) {
  for (const std::string& problem : tended.problems) print_error(problem, "");
  if (tended.failures > tended.problems.size())
    print_error(fmt::format("and {} more", format_count(tended.failures - tended.problems.size())),
                "");
}

volume::Repaired repair_now(const Context& context, volume::Volume& volume,
                            uint64_t bytes_per_second) {
  const auto lease = volume::Lease::seize(volume.tables(), volume::kRepairJob);
  volume::Mender mender(volume, volume::Patience::kNone);
  const volume::Repaired done = repair_pools(volume, mender, bytes_per_second);
  lease->finish();
  print_problems(done.tended);
  if (context.json) return done;
  note(context, fmt::format("Rebuilt or moved {} of {}.", counted(done.tended.objects, "object"),
                            format_size(done.tended.bytes)));
  for (const std::string& place : done.removed)
    note(context, fmt::format("{} is no longer a member.", place));
  if (done.has_leavers)
    note(context,
         "A member that drains or is lost still has data, or uploads that are not committed.");
  return done;
}

int run_volume_member_add(const Context& context, const ClusterArguments& arguments) {
  const std::string name = volume_name_of(arguments.first);
  const volume::MemberSpec member{arguments.second, value_of(arguments, "zone").value_or(""),
                                  value_of(arguments, "host").value_or(""),
                                  parse_weight(value_of(arguments, "weight").value_or("1"))};
  change_layout(context, name, [&](const volume::Layout& before) {
    return with_member(before, arguments.values.at("pool"), member, context.opener);
  });
  return print_pools(context, name);
}

int run_volume_member_drain(const Context& context, const ClusterArguments& arguments) {
  const std::string name = volume_name_of(arguments.first);
  const auto state = arguments.flags.contains("lost") ? volume::MemberState::kLost
                                                      : volume::MemberState::kDraining;
  change_layout(context, name, [&](const volume::Layout& before) {
    return with_state(before, arguments.second, state, context.opener);
  });
  return print_pools(context, name);
}

int run_volume_repair(const Context& context, const ClusterArguments& arguments) {
  volume::Volume volume = open_volume(context, volume_name_of(arguments.first));
  const uint64_t rate = rate_of(arguments, volume);
  volume::Tended drained;
  if (const auto dir = value_of(arguments, "write_cache")) {
    if (!context.opener(*dir).stat())
      throw Error(Code::kNotFound, "{}: there is no such folder", printable(*dir));
    drained = volume::WriteCache(volume, {*dir}).finish();
    if (!context.json)
      note(context, fmt::format("Drained {} of {}.", counted(drained.objects, "object"),
                                format_size(drained.bytes)));
  }
  const volume::Repaired done = repair_now(context, volume, rate);
  const std::vector<volume::Problem> left = problems_in(health_of(volume.pool()->members()));
  const bool is_sound = left.empty() && done.tended.failures == 0;
  Json problems = done.tended.problems;
  for (const volume::Problem& problem : left) {
    problems.push_back(problem.message);
    if (!context.json) print_error(problem.message, "");
  }
  if (context.json) {
    print_json({{"ok", is_sound},
                {"objects", done.tended.objects},
                {"bytes", done.tended.bytes},
                {"drained_bytes", drained.bytes},
                {"thawing", done.tended.thawing},
                {"removed", done.removed},
                {"problems", problems}});
  }
  return is_sound ? 0 : 1;
}

}  // namespace headrace
