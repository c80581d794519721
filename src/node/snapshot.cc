#include "node/snapshot.h"

#include <array>

#include "base/text.h"
#include "cluster/prefix.h"

namespace headrace::node {
namespace {

constexpr std::array<std::string_view, 9> kStates{
    "waiting", "running", "stalled", "ready", "partial", "done", "cancelled", "expired", "failed"};

}  // namespace

std::string_view name_of(IntentState state) { return kStates.at(static_cast<size_t>(state)); }

IntentState intent_state_named(std::string_view name) {
  return static_cast<IntentState>(std::ranges::find(kStates.begin(), kStates.end() - 1, name) -
                                  kStates.begin());
}

std::string IntentRecord::stamp_under(const cluster::View& view) const {
  return fmt::format("{}-{}-{}", view.stamp(), created_ms, revision);
}

bool IntentRecord::is_in(std::string_view zone) const {
  return std::ranges::find(intent->zones, zone) != intent->zones.end();
}

const ObjectVersion* IntentRecord::find(std::string_view file) const {
  const auto found = std::ranges::lower_bound(*files, file, {}, &ObjectVersion::place);
  return found != files->end() && found->place == file ? &*found : nullptr;
}

const std::shared_ptr<const Tenant>& Snapshot::tenant(std::string_view name) const {
  const auto found = tenants.find(name);
  if (found == tenants.end()) throw Error(Code::kDenied, "there is no tenant {}", quote(name));
  return found->second;
}

const Rule* Snapshot::rule_against(std::string_view place, std::string_view zone) const {
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    // Another profile or user leads to the same bytes.
    return rule.zone != zone &&
           cluster::covers(cluster::split_typed(rule.prefix).key, cluster::split_typed(place).key);
  });
  return found == rules.end() ? nullptr : &*found;
}

void Snapshot::check_zone(std::string_view place, std::string_view zone) const {
  if (const Rule* const rule = rule_against(place, zone)) {
    throw Error(Code::kDenied, "{}: may not go to {}, since a rule keeps {} in zone {}",
                printable(place),
                zone.empty() ? "a place whose zone is not stated" : "zone " + quote(zone),
                printable(rule->prefix), quote(rule->zone));
  }
}

uint32_t Snapshot::copies_of(std::string_view place, std::string_view zone) const {
  uint32_t copies = 1;
  for (const auto& [id, record] : intents) {
    if (record->intent->copies > copies && record->is_in(zone) && record->find(place) != nullptr)
      copies = record->intent->copies;
  }
  return copies;
}

}  // namespace headrace::node
