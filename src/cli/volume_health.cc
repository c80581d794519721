#include "cli/volume_health.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/volume_target.h"
#include "volume/pools/jobs.h"

namespace headrace {
namespace {

using Lines = std::vector<std::vector<std::string>>;

Json describe_member(const volume::Health& health, const volume::MemberSpec& member, Lines& lines) {
  const volume::Situation& situation = health.situation;
  const auto failure = situation.presence.failures.find(member.id);
  const bool is_down = failure != situation.presence.failures.end();
  const auto since = situation.silent_since_ms.find(member.id);
  const auto held = health.member_bytes.find(member.id);
  const uint64_t bytes = held == health.member_bytes.end() ? 0 : held->second;
  std::string text = fmt::format("{}, {}", member.place, format_size(bytes));
  if (!member.zone.empty()) text += ", zone " + member.zone;
  if (!member.host.empty()) text += ", host " + member.host;
  if (!member.is_active()) text += fmt::format(", {}", name_of(member.state));
  if (is_down) text += fmt::format(", DOWN: {}", failure->second.what());
  lines.push_back({"  member", text});
  return {{"place", member.place},
          {"zone", member.zone},
          {"host", member.host},
          {"weight", member.weight},
          {"state", name_of(member.state)},
          {"up", situation.is_up(member.id)},
          {"problem", is_down ? Json(failure->second.what()) : Json()},
          {"down_since",
           since == situation.silent_since_ms.end() ? Json() : Json(format_time(since->second))},
          {"bytes", bytes}};
}

Json describe_pool(const volume::Health& health, size_t index, Lines& lines) {
  const volume::PoolSpec& spec = health.situation.layout->pools[index];
  const volume::PoolHealth& pool = health.pools[index];
  std::string text = fmt::format(
      "{}: {}, {}, {} in {} stored", pool.state(),
      spec.storage_class.empty() ? volume::name_of(spec.scheme) : spec.storage_class,
      counted(pool.objects, "object"), format_size(pool.bytes), format_size(pool.stored_bytes));
  for (const auto& [count, word] :
       {std::pair(pool.unreadable, "unreadable"), std::pair(pool.degraded, "degraded"),
        std::pair(pool.misplaced, "to move")}) {
    if (count > 0) text += fmt::format(", {} {}", format_count(count), word);
  }
  lines.push_back({"pool " + spec.name, text});
  Json members = Json::array();
  for (const volume::MemberSpec& member : spec.members)
    members.push_back(describe_member(health, member, lines));
  Json result = summary_of(health, index);
  result.update({{"survives", name_of(spec.survives)},
                 {"least_shards", spec.least_shards()},
                 {"storage_class", spec.storage_class},
                 {"members", members}});
  return result;
}

std::string text_of(const volume::SinkRule& rule) {
  std::string text = rule.path.empty() ? "all" : rule.path;
  if (rule.older_than > Duration()) text += ", older than " + format_trash_time(rule.older_than);
  if (rule.unread_for > Duration()) text += ", unread for " + format_trash_time(rule.unread_for);
  if (rule.fuller_than > 0)
    text += fmt::format(", in a pool over {:g}% full", 100 * rule.fuller_than);
  return fmt::format("{}: to {}", text, rule.to);
}

}  // namespace

void describe_pools(const volume::Volume& volume, Json& json, Lines& lines) {
  const volume::Health health = health_of(volume.pool()->members());
  const volume::Layout& layout = *health.situation.layout;
  json.update({{"pools", Json::array()},
               {"rules", Json::array()},
               {"jobs", Json::object()},
               {"write_caches", health.cached_bytes}});
  Lines details;
  for (size_t index = 0; index < health.pools.size(); ++index)
    json["pools"].push_back(describe_pool(health, index, details));
  if (!layout.is_plain() || !health.situation.presence.failures.empty())
    lines.insert(lines.end(), details.begin(), details.end());
  for (const auto& [name, bytes] : health.cached_bytes)
    lines.push_back({"write cache", fmt::format("{}, {}", name, format_size(bytes))});
  for (const volume::SinkRule& rule : layout.rules) {
    lines.push_back({"rule", text_of(rule)});
    json["rules"].push_back({{"path", rule.path},
                             {"older_than", seconds_of(rule.older_than)},
                             {"unread_for", seconds_of(rule.unread_for)},
                             {"fuller_than", rule.fuller_than},
                             {"to", rule.to}});
  }
  for (const std::string_view job :
       {volume::kRepairJob, volume::kScrubJob, volume::kLifecycleJob}) {
    const volume::JobRow row =
        volume.tables().get([&](volume::Scope& scope) { return read_job(scope, job); });
    if (row.holder.empty() && row.done_ms == 0) continue;
    json["jobs"][std::string(job)] = {
        {"holder", row.holder.empty() ? Json() : Json(row.holder)},
        {"done", row.done_ms == 0 ? Json() : Json(format_time(row.done_ms))}};
    lines.push_back({std::string(job), row.holder.empty() ? "last at " + format_time(row.done_ms)
                                                          : "running on " + row.holder});
  }
}

std::vector<volume::Problem> problems_in(const volume::Health& health) {
  std::vector<volume::Problem> problems;
  problems.reserve(health.situation.presence.failures.size());
  for (const auto& [member, failure] : health.situation.presence.failures)
    problems.push_back(
        {.kind = "member", .message = fmt::format("a member is down: {}", failure.what())});
  for (size_t index = 0; const volume::PoolHealth& pool : health.pools) {
    const std::string name = quote(health.situation.layout->pools[index++].name);
    if (pool.unreadable > 0) {
      problems.push_back({.kind = "redundancy",
                          .message = fmt::format(
                              "the pool {} cannot read {}; `headrace volume check` names the files",
                              name, counted(pool.unreadable, "object"))});
    }
    if (pool.degraded > 0) {
      problems.push_back({.kind = "redundancy",
                          .message = fmt::format("the pool {} has {} with too few shards", name,
                                                 counted(pool.degraded, "object"))});
    }
  }
  return problems;
}

}  // namespace headrace
