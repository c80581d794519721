// The stored text is the configuration file as JSON, with the members' ids and states.
#include "volume/pools/layout_text.h"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/toml.h"
#include "store/place.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kVersion = 1;
constexpr unsigned kMostReplicas = 3;

unsigned number_in(std::string_view text) {
  unsigned number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  return end == text.end() && problem == std::errc() ? number : 0;
}

std::optional<Scheme> parse_scheme(std::string_view typed) {
  const std::string text = lower_case(typed);
  const std::string_view rest = std::string_view(text).substr(text.find(':') + 1);
  if (const unsigned copies = number_in(rest); text.starts_with("replicas:")) {
    if (copies >= 1 && copies <= kMostReplicas) return Scheme{1, copies - 1};
  } else if (const size_t plus = rest.find('+');
             text.starts_with("erasure:") && plus < rest.size()) {
    const Scheme scheme{number_in(rest.substr(0, plus)), number_in(rest.substr(plus + 1))};
    if (scheme.is_coded() && scheme.data <= kMostDataShards && scheme.parity >= 1 &&
        scheme.parity <= kMostParityShards) {
      return scheme;
    }
  }
  return std::nullopt;
}

std::string wrong_scheme(std::string_view text) {
  return fmt::format(
      "must be replicas:N with N from 1 to {}, or erasure:K+M with K from 2 to {} and M from 1 to "
      "{}; not {}",
      kMostReplicas, kMostDataShards, kMostParityShards, quote(text));
}

template <typename Choice>
Choice read_choice(const Field& field, std::string_view choices) {
  for (const Choice choice : {Choice{0}, Choice{1}, Choice{2}}) {
    if (name_of(choice) == lower_case(field.text())) return choice;
  }
  throw field.complaint(fmt::format("must be {}, not {}", choices, quote(field.text())));
}

double read_between(const Field& field, double least, double most) {
  const double number = field.number();
  if (number >= least && number <= most) return number;
  throw field.complaint(fmt::format("must be from {} to {}", least, most));
}

std::string text_or(const Field& table, std::string_view key) {
  const std::optional<Field> field = table.find(key);
  return field ? field->text() : "";
}

void read_duration(const Field& table, std::string_view key, Duration& into) {
  if (const auto field = table.find(key)) into = field->duration();
}

MemberSpec read_member(const Field& field, bool is_stored) {
  if (field.is_text()) return {.place = field.text()};
  if (!is_stored) field.allow_only({"place", "zone", "host", "weight"});
  MemberSpec member{field["place"].text(), text_or(field, "zone"), text_or(field, "host")};
  if (const auto weight = field.find("weight")) member.weight = read_between(*weight, 0.001, 1e6);
  if (!is_stored) return member;
  member.id = static_cast<MemberId>(field["id"].integer(0, UINT32_MAX));
  member.state = read_choice<MemberState>(field["state"], "active, draining or lost");
  return member;
}

void read_archive(const Field& field, PoolSpec& pool) {
  const auto one_of = [&](std::string_view key, std::string& into,
                          std::initializer_list<std::string_view> choices) {
    const std::optional<Field> given = field.find(key);
    if (!given || given->text().empty()) return;
    const auto* found = std::ranges::find(choices, lower_case(given->text()), lower_case);
    if (found == choices.end())
      throw given->complaint(fmt::format("must be one of {}", fmt::join(choices, ", ")));
    into = *found;
  };
  one_of("storage_class", pool.storage_class, {"GLACIER", "DEEP_ARCHIVE"});
  one_of("restore_tier", pool.restore_tier, {"Standard", "Bulk", "Expedited"});
  if (pool.storage_class == "DEEP_ARCHIVE" && pool.restore_tier == "Expedited")
    throw field["restore_tier"].complaint("must be Standard or Bulk for DEEP_ARCHIVE");
  if (const auto days = field.find("restore_days"))
    pool.restore_days = static_cast<unsigned>(days->integer(1, 365));
}

PoolSpec read_pool(const Field& field, bool is_stored) {
  field.allow_only({"name", "scheme", "survives", "write_margin", "capacity", "storage_class",
                    "restore_days", "restore_tier", "members"});
  PoolSpec pool{.name = field["name"].text()};
  if (const auto given = field.find("scheme")) {
    const std::optional<Scheme> scheme = parse_scheme(given->text());
    if (!scheme) throw given->complaint(wrong_scheme(given->text()));
    pool.scheme = *scheme;
  }
  if (const auto survives = field.find("survives"))
    pool.survives = read_choice<Domain>(*survives, "member, host or zone");
  if (const auto margin = field.find("write_margin")) {
    pool.write_margin = static_cast<unsigned>(
        margin->integer(0, is_stored ? kMostParityShards : pool.scheme.parity));
  }
  if (const auto capacity = field.find("capacity")) pool.capacity_bytes = capacity->size();
  read_archive(field, pool);
  for (const Field& member : field["members"].elements())
    pool.members.push_back(read_member(member, is_stored));
  if (pool.members.empty()) throw field["members"].complaint("names no place");
  return pool;
}

SinkRule read_rule(const Field& field, bool is_stored) {
  field.allow_only({"path", "older_than", "unread_for", "fuller_than", "to"});
  SinkRule rule{.path = text_or(field, "path"), .to = field["to"].text()};
  read_duration(field, "older_than", rule.older_than);
  read_duration(field, "unread_for", rule.unread_for);
  if (const auto fullness = field.find("fuller_than"))
    rule.fuller_than = read_between(*fullness, 0, 1);
  if (is_stored) return rule;
  for (const std::string_view key : {"older_than", "unread_for"}) {
    if (const auto time = field.find(key); time && !time->is_text())
      throw time->complaint("needs a unit, as in \"7d\"");
  }
  if (has_scheme(rule.path) || ("/" + rule.path + "/").find("/./") != std::string::npos ||
      ("/" + rule.path + "/").find("/../") != std::string::npos) {
    throw field["path"].complaint("must be from the volume's root, as in \"runs/*\"");
  }
  if (rule.path.empty() && rule.older_than + rule.unread_for == Duration() && rule.fuller_than == 0)
    throw field.complaint(
        "needs a path, older_than, unread_for or fuller_than; path = \"*\" moves all");
  return rule;
}

Pace read_pace(const Field& field) {
  field.allow_only({"rate", "patience", "look_every", "scrub_every", "lifecycle_every",
                    "warm_reads", "warm_for"});
  Pace pace;
  if (const auto rate = field.find("rate")) pace.bytes_per_second = rate->size();
  read_duration(field, "patience", pace.patience);
  read_duration(field, "look_every", pace.look_every);
  read_duration(field, "scrub_every", pace.scrub_every);
  read_duration(field, "lifecycle_every", pace.lifecycle_every);
  if (const auto reads = field.find("warm_reads"))
    pace.warm_reads = read_between(*reads, 0.001, 1e6);
  read_duration(field, "warm_for", pace.warm_for);
  return pace;
}

template <typename Read>
auto read_list(const Field& list, size_t most, bool is_stored, const Read& read) {
  const std::vector<Field> fields = list.elements();
  if (fields.size() > most) throw list.complaint(fmt::format("has more than {} entries", most));
  std::vector<decltype(read(list, is_stored))> all;
  all.reserve(fields.size());
  for (const Field& field : fields) all.push_back(read(field, is_stored));
  return all;
}

Json as_json(const PoolSpec& pool) {
  Json members = Json::array();
  for (const MemberSpec& member : pool.members) {
    members.push_back({{"id", member.id},
                       {"place", member.place},
                       {"zone", member.zone},
                       {"host", member.host},
                       {"weight", member.weight},
                       {"state", name_of(member.state)}});
  }
  return {{"name", pool.name},
          {"scheme", name_of(pool.scheme)},
          {"survives", name_of(pool.survives)},
          {"write_margin", pool.write_margin},
          {"capacity", pool.capacity_bytes},
          {"storage_class", pool.storage_class},
          {"restore_days", pool.restore_days},
          {"restore_tier", pool.restore_tier},
          {"members", members}};
}

Json as_json(const Layout& layout) {
  const Pace& pace = layout.pace;
  Json json = {{"version", kVersion},
               {"next_member", layout.next_member},
               {"pools", Json::array()},
               {"rules", Json::array()},
               {"upkeep",
                {{"rate", pace.bytes_per_second},
                 {"patience", seconds_of(pace.patience)},
                 {"look_every", seconds_of(pace.look_every)},
                 {"scrub_every", seconds_of(pace.scrub_every)},
                 {"lifecycle_every", seconds_of(pace.lifecycle_every)},
                 {"warm_reads", pace.warm_reads},
                 {"warm_for", seconds_of(pace.warm_for)}}}};
  for (const PoolSpec& pool : layout.pools) json["pools"].push_back(as_json(pool));
  for (const SinkRule& rule : layout.rules) {
    json["rules"].push_back({{"path", rule.path},
                             {"older_than", seconds_of(rule.older_than)},
                             {"unread_for", seconds_of(rule.unread_for)},
                             {"fuller_than", rule.fuller_than},
                             {"to", rule.to}});
  }
  return json;
}

Layout layout_of_place(const std::string& place) {
  return {.pools = {{.name = "hot", .members = {{.place = place}}}}, .next_member = 1};
}

}  // namespace

Layout Layout::decode(const std::string& text) {
  if (!text.starts_with('{')) return layout_of_place(text);
  const Field root = Field::parse(text, "a volume's pools", Code::kCorrupt);
  if (const uint64_t version = root["version"].integer(); version != kVersion) {
    throw Error(Code::kUnsupported, "a volume's pools have version {}, and this release reads {}",
                version, kVersion)
        .with_hint("upgrade Headrace");
  }
  Layout layout{read_list(root["pools"], 2 * kMostPools, true, read_pool),
                read_list(root["rules"], kMostRules, true, read_rule), read_pace(root["upkeep"]),
                static_cast<MemberId>(root["next_member"].integer(0, UINT32_MAX))};
  if (layout.members().empty()) throw root["pools"].complaint("has no member");
  return layout;
}

std::string Layout::encode() const {
  const Json json = as_json(*this);
  const std::string& first = pools.at(0).members.at(0).place;
  if (json == as_json(layout_of_place(first))) return first;
  const std::string text = dump_json(json);
  if (Json::parse(text) != json)
    throw Error(Code::kUsage, "the places, zones, hosts and paths of pools must be UTF-8");
  return text;
}

Wishes read_wishes(std::string_view text, const std::string& origin) {
  const Field root = parse_toml(text, origin);
  root.allow_only({"pools", "rules", "upkeep"});
  Wishes wishes;
  if (const auto pools = root.find("pools")) {
    wishes.pools = read_list(*pools, kMostPools, false, read_pool);
    if (wishes.pools->empty()) throw pools->complaint("is empty");
  }
  if (const auto rules = root.find("rules"))
    wishes.rules = read_list(*rules, kMostRules, false, read_rule);
  if (const auto pace = root.find("upkeep")) wishes.pace = read_pace(*pace);
  if (root.members().empty())
    throw Error(Code::kInvalid, "{}: has no pools, rules or upkeep", origin);
  return wishes;
}

PoolSpec parse_pool(std::string_view text) {
  PoolSpec pool{.name = "hot"};
  std::string_view rest = text;
  if (const size_t equals = text.find_first_of("=/:");
      equals < text.size() && text[equals] == '=') {
    pool.name = text.substr(0, equals);
    rest.remove_prefix(equals + 1);
  }
  const std::string lower = lower_case(rest);
  const bool is_set = lower.starts_with("replicas:") || lower.starts_with("erasure:");
  if (is_set) {
    const std::string_view head = rest.substr(0, rest.find(':', rest.find(':') + 1));
    const std::optional<Scheme> scheme = parse_scheme(head);
    if (!scheme) throw Error(Code::kUsage, "--pool: its scheme {}", wrong_scheme(head));
    pool.scheme = *scheme;
    rest.remove_prefix(std::min(head.size() + 1, rest.size()));
  }
  for (size_t at = 0; at <= rest.size();) {
    const size_t end = is_set ? std::min(rest.find(',', at), rest.size()) : rest.size();
    if (end == at) throw Error(Code::kUsage, "--pool {} names no place", quote(text));
    pool.members.push_back({.place = std::string(rest.substr(at, end - at))});
    at = end + 1;
  }
  return pool;
}

}  // namespace headrace::volume
