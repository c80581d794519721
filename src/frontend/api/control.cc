#include "frontend/api/control.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "node/administration.h"
#include "node/channels.h"
#include "node/status.h"
#include "node/switching.h"

namespace headrace::api {
namespace {

// "*" stands for any one part.
bool is(const Call& call, std::string_view method, std::initializer_list<std::string_view> path) {
  return call.method == method &&
         std::ranges::equal(path, call.path, [](std::string_view a, std::string_view b) {
           return a == "*" || a == b;
         });
}

Field body_of(const Call& call) {
  return Field::parse(call.body.empty() ? "{}" : call.body, "the request", Code::kUsage);
}

std::optional<Json> intents(node::Site& site, const Call& call) {
  const node::Tenant& tenant = *call.asker.tenant;
  if (is(call, "GET", {"intents"})) return list_intents(site, tenant, call.parameters.has("all"));
  if (is(call, "POST", {"intents"})) return submit_intent(site, tenant, read_intent(body_of(call)));
  if (is(call, "GET", {"intents", "*"})) return describe_intent(site, tenant, call.path[1]);
  if (is(call, "DELETE", {"intents", "*"})) return cancel_intent(site, tenant, call.path[1]);
  if (is(call, "POST", {"intents", "*", "renew"}))
    return renew_intent(site, tenant, call.path[1], body_of(call));
  return std::nullopt;
}

std::optional<Json> channels(node::Site& site, const Call& call) {
  const node::Tenant& tenant = *call.asker.tenant;
  if (is(call, "GET", {"channels"})) return list_channels(site, tenant);
  if (call.path.size() < 2 || call.path[0] != "channels") return std::nullopt;
  const std::string name = check_plain_name("a channel's name", call.path[1]);
  if (is(call, "GET", {"channels", "*"})) return describe_channel(site, tenant, name);
  if (is(call, "POST", {"channels", "*", "releases"}))
    return publish(site, tenant, name, body_of(call));
  if (is(call, "POST", {"channels", "*", "rollback"}))
    return roll_back(site, tenant, name, body_of(call));
  if (is(call, "GET", {"channels", "*", "releases", "*"}))
    return describe_release(site, tenant, name, parse_count("a release", call.path[3]));
  if (is(call, "DELETE", {"channels", "*"})) {
    remove_channel(site, tenant, name);
    return Json::object();
  }
  const bool stays = is(call, "POST", {"channels", "*", "followers", "*"});
  if (!stays && !is(call, "DELETE", {"channels", "*", "followers", "*"})) return std::nullopt;
  return hear_follower(site, tenant, name, check_plain_name("a follower's name", call.path[3]),
                       stays ? std::optional(body_of(call)) : std::nullopt);
}

}  // namespace

std::vector<std::string> parts_of(std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  std::vector<std::string> parts;
  for (path.remove_prefix(path.starts_with("/v1/") ? 4 : path.size());
       !path.empty() && parts.size() < 8;) {
    const std::string_view part = path.substr(0, path.find('/'));
    parts.push_back(percent_decode(part));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
  }
  return parts;
}

std::optional<Json> administer(const node::Catalog& catalog, const Call& call) {
  if (call.path.empty() ||
      (call.path[0] != "tenants" && call.path[0] != "rules" && call.path[0] != "nodes"))
    return std::nullopt;
  call.asker.tenant->check_admin("manage " + call.path[0]);
  if (is(call, "GET", {"tenants"})) return list_tenants(catalog);
  if (is(call, "POST", {"tenants", "*"})) return add_tenant(catalog, call.path[1], body_of(call));
  if (is(call, "PATCH", {"tenants", "*"}))
    return change_tenant(catalog, call.path[1], body_of(call), call.parameters.has("rekey"));
  if (is(call, "GET", {"rules"})) return list_rules(catalog);
  if (is(call, "POST", {"rules"})) return add_rule(catalog, body_of(call));
  if (is(call, "DELETE", {"tenants", "*"})) {
    remove_tenant(catalog, call.path[1]);
  } else if (is(call, "DELETE", {"rules"})) {
    remove_rule(catalog, Field::adopt({{"prefix", call.parameters.text("prefix")}}, "the request",
                                      Code::kUsage));
  } else if (is(call, "POST", {"nodes", "*", "drain"})) {
    drain_node(catalog, call.path[1]);
  } else {
    return std::nullopt;
  }
  return Json::object();
}

Json control(node::Node& node, const Call& call) {
  node::Site& site = node.site();
  if (is(call, "GET", {"status"})) return status_of(site, node.http_counters(), *call.asker.tenant);
  // A catalog that hangs would keep the caller from a node that has it.
  if (const std::string problem = site.catalog_problem();
      !problem.empty() && site.snapshot()->is_old())
    throw Error(Code::kIo, "{}", problem);
  if (auto result = intents(site, call)) return std::move(*result);
  if (auto result = channels(site, call)) return std::move(*result);
  if (auto result = administer(site.catalog, call)) {
    // A key works, or stops working, everywhere by the time its maker hears of it.
    if (call.method != "GET") {
      site.refresh();
      node.sync_others();
    }
    return std::move(*result);
  }
  throw Error(Code::kNotFound, "there is no route {} {}", printable(call.method),
              quote(fmt::format("/v1/{}", fmt::join(call.path, "/"))));
}

}  // namespace headrace::api
