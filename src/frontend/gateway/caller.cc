#include "frontend/gateway/caller.h"

#include <algorithm>

#include "base/text.h"
#include "cluster/prefix.h"
#include "store/links.h"

namespace headrace::gateway {
namespace {

std::string place_of(std::string_view volume, std::string_view path) {
  return fmt::format("{}{}{}", kVolumeScheme, volume, path);
}

bool is_granted(const node::Tenant* tenant, const std::string& place, Right right) {
  if (tenant == nullptr || tenant->is_admin) return tenant != nullptr;
  return std::ranges::any_of(
      right == Right::kWrite ? tenant->write : tenant->read,
      [&](const std::string& grant) { return cluster::covers(grant, place); });
}

}  // namespace

Caller Caller::of(std::shared_ptr<const node::Snapshot> known,
                  std::shared_ptr<const node::Tenant> tenant, std::string zone) {
  volume::User user = tenant->user.value_or(volume::User::own());
  return {std::move(known), std::move(tenant), std::move(user), std::move(zone)};
}

bool Caller::is_allowed(std::string_view volume, std::string_view path, Right right) const {
  const std::string place = place_of(volume, path);
  return is_granted(tenant.get(), place, right) &&
         (right == Right::kList || known->rule_against(place, zone) == nullptr);
}

void Caller::allow(std::string_view volume, std::string_view path, Right right) const {
  if (is_allowed(volume, path, right)) return;
  const std::string place = place_of(volume, path);
  if (!is_granted(tenant.get(), place, right)) {
    throw Denial({Code::kDenied, "{}: the tenant {} has no grant to {} it", printable(place),
                  quote(tenant ? tenant->name : ""), right == Right::kWrite ? "write" : "read"});
  }
  throw Denial({Code::kDenied, "{}: a rule keeps it in another zone than this gateway's, {}",
                printable(place), quote(zone)});
}

bool Caller::has_business_in(std::string_view volume, std::string_view path) const {
  if (!tenant || tenant->is_admin) return tenant != nullptr;
  const std::string place = place_of(volume, path);
  const auto touches = [&](const std::string& grant) {
    return cluster::covers(grant, place) || cluster::covers(place, grant);
  };
  return std::ranges::any_of(tenant->read, touches) || std::ranges::any_of(tenant->write, touches);
}

bool Caller::may_see(std::string_view volume, std::string_view path) const {
  if (!tenant || is_allowed(volume, path, Right::kList)) return tenant != nullptr;
  const std::string place = place_of(volume, path);
  const auto is_inside = [&](const std::string& grant) { return cluster::covers(place, grant); };
  return std::ranges::any_of(tenant->read, is_inside) ||
         std::ranges::any_of(tenant->write, is_inside);
}

void Caller::allow_removing(std::string_view volume, std::string_view path,
                            const volume::Inode& inode) const {
  if (inode.quota == inode.id &&
      !is_allowed(volume, path.substr(0, path.rfind('/')), Right::kWrite))
    throw Denial(
        {Code::kDenied, "{}: has a quota, so it stays", printable(place_of(volume, path))});
}

bool Caller::has_rules_in(std::string_view volume, std::string_view path,
                          bool of_other_zones) const {
  const std::string place = known->rules.empty() ? "" : place_of(volume, path);
  return std::ranges::any_of(known->rules, [&](const node::Rule& rule) {
    return (!of_other_zones || rule.zone != zone) &&
           (cluster::covers(rule.prefix, place) || cluster::covers(place, rule.prefix));
  });
}

void Caller::check_rules(std::string_view volume, std::string_view from, std::string_view to_volume,
                         std::string_view to) const {
  const std::string source = place_of(volume, from);
  const std::string target = place_of(to_volume, to);
  for (const node::Rule& rule : known->rules) {
    const bool holds_source = cluster::covers(rule.prefix, source);
    if (holds_source ? !cluster::covers(rule.prefix, target)
                     : cluster::covers(source, rule.prefix)) {
      throw Denial({Code::kDenied, "{}: a rule keeps {} in the zone {}", printable(source),
                    printable(rule.prefix), quote(rule.zone)});
    }
  }
}

}  // namespace headrace::gateway
