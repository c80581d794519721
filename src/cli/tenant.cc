#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/cluster_commands.h"

namespace headrace {
namespace {

Json settings_of(const Context& context, const ClusterArguments& arguments) {
  const auto cpu = arguments.values.find("cpu");
  Json settings = as_request(
      arguments, {"share", "copies", "intents",
                  cpu != arguments.values.end() && lower_case(cpu->second) == "none" ? "" : "cpu"});
  if (const std::string rate = settings.value("bandwidth", ""); lower_case(rate).ends_with("/s"))
    settings["bandwidth"] = rate.substr(0, rate.size() - 2);
  for (const auto& [verb, prefixes] : arguments.lists) {
    if (prefixes.empty()) continue;
    settings[verb] = Json::array();
    for (const std::string& prefix : prefixes) {
      if (prefix != "none") settings[verb].push_back(place_for_nodes(context, prefix));
    }
  }
  if (arguments.flags.contains("admin")) settings["admin"] = true;
  if (arguments.flags.contains("no-admin")) settings["admin"] = false;
  return settings;
}

void print_tenants(const Json& tenants) {
  std::vector<std::vector<std::string>> table{{"tenant", "access key", "share", "cache", "copies",
                                               "priority", "bandwidth", "cpu", "user", "read",
                                               "write"}};
  for (const Json& tenant : tenants) {
    const auto limit = [&tenant](const char* key, const char* unit) {
      return tenant[key].is_null() ? "any" : format_size(tenant[key]) + unit;
    };
    const auto grants = [&tenant](const char* key) {
      return tenant["admin"] == true
                 ? "all"
                 : printable(fmt::format(
                       "{}", fmt::join(tenant[key].get<std::vector<std::string>>(), " ")));
    };
    table.push_back(
        {tenant["name"], tenant["access_key"], fmt::format("{}", tenant["share"].get<double>()),
         limit("cache", ""), dump_json(tenant["copies"]), tenant["priority"],
         limit("bandwidth", "/s"),
         tenant.value("cpu", Json()).is_null() ? "any"
                                               : fmt::format("{}", tenant["cpu"].get<double>()),
         tenant.value("user", Json()).is_null() ? "none" : tenant["user"].get<std::string>(),
         grants("read"), grants("write")});
  }
  print_table(table);
}

}  // namespace

int run_tenant(const Context& context, std::string_view method, const ClusterArguments& arguments) {
  const bool lists = method == "GET";
  const std::string route =
      lists ? "/v1/tenants"
            : fmt::format("/v1/tenants/{}{}", check_plain_name("a tenant's name", arguments.first),
                          arguments.flags.contains("new-key") ? "?rekey" : "");
  const Field answer =
      administer(context, method, route,
                 lists || method == "DELETE" ? Json() : settings_of(context, arguments));
  const Json& result = answer.json();
  ProgressBar notes("", context.quiet);
  if (context.json) {
    print_json(result);
  } else if (result.contains("secret_key")) {
    fmt::print("HEADRACE_ACCESS_KEY={}\nHEADRACE_SECRET_KEY={}\n", answer["access_key"].text(),
               answer["secret_key"].text());
    notes.note("The secret is not shown again.");
  } else if (method == "DELETE") {
    notes.note(fmt::format("Removed the tenant {}.", arguments.first));
  } else {
    print_tenants(lists ? result : Json::array({result}));
  }
  return 0;
}

int run_rule(const Context& context, std::string_view method, const ClusterArguments& arguments) {
  Json body = as_request(arguments, {});
  const std::string prefix = method == "GET" ? "" : place_for_nodes(context, arguments.first);
  body["prefix"] = prefix;
  const Field answer = administer(context, method, "/v1/rules?prefix=" + percent_encode(prefix),
                                  method == "POST" ? body : Json());
  if (context.json) {
    print_json(answer.json());
  } else if (method != "DELETE") {
    std::vector<std::vector<std::string>> table{{"prefix", "stays in zone"}};
    for (const Field& rule : method == "GET" ? answer.elements() : std::vector{answer})
      table.push_back({printable(rule["prefix"].text()), rule["zone"].text()});
    print_table(table);
  }
  return 0;
}

}  // namespace headrace
