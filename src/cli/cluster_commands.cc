#include "cli/cluster_commands.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cluster/prefix.h"
#include "frontend/api/control.h"

namespace headrace {
namespace {

cluster::ClientOptions options_from(const Context& context, const node::Catalog& catalog) {
  cluster::ClientOptions options = cluster::resolve(context.cluster);
  options.key = catalog.key();
  const node::Snapshot known = catalog.load({}, std::chrono::seconds(30), true);
  for (const cluster::Member& member : known.view->members()) options.nodes.push_back(member.url);
  return options;
}

}  // namespace

std::shared_ptr<cluster::Client> named_cluster(const Context& context) {
  cluster::ClientOptions options = cluster::resolve(context.cluster);
  if (options.nodes.empty() || !context.catalog.empty()) return nullptr;
  return std::make_shared<cluster::Client>(std::move(options));
}

std::shared_ptr<cluster::Client> connect(const Context& context) {
  if (auto client = named_cluster(context)) return client;
  const std::string catalog = db::catalog_or_default(context.catalog);
  cluster::ClientOptions options;
  if (has_scheme(catalog) || context.opener(catalog).direct().stat())
    options = options_from(context, node::Catalog(catalog));
  if (options.nodes.empty()) {
    throw Error(Code::kUsage, "no cluster is named, and the catalog has no living node")
        .with_hint("set HEADRACE_CLUSTER to a node's URL, or start one with `headrace serve`");
  }
  return std::make_shared<cluster::Client>(std::move(options));
}

Field administer(const Context& context, std::string_view method, const std::string& target,
                 const Json& body) {
  const std::string text = body.is_null() ? "" : dump_json(body);
  if (const auto client = named_cluster(context)) return client->ask(method, target, text);
  const node::Catalog catalog(db::catalog_or_default(context.catalog));
  const api::Call call{std::string(method),
                       api::parts_of(target),
                       cluster::Parameters(target),
                       text,
                       {.tenant = std::make_shared<node::Tenant>(
                            node::administrator(std::string(node::kOperator)))}};
  Json result = api::administer(catalog, call).value_or(Json());
  if (method != "GET") {
    const cluster::ClientOptions options = options_from(context, catalog);
    cluster::Caller caller(options.key, options.ca_file);
    parallel_for(options.nodes.size(), 32, [&](size_t i) {
      caller.send(options.nodes[i], {.method = "POST", .url = "/v1/sync"});
    });
  }
  return Field::adopt(std::move(result), catalog.name(), Code::kIo);
}

std::string place_for_nodes(const Context& context, const std::string& typed) {
  return cluster::without_links(context.opener(typed).typed());
}

Json as_request(const ClusterArguments& arguments,
                std::initializer_list<std::string_view> numbers) {
  Json request = Json::object();
  for (const auto& [key, text] : arguments.values) {
    request[key] = text;
    if (std::ranges::count(numbers, key) == 0) continue;
    double number = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (problem != std::errc() || *end != '\0' || std::isnan(number) || number < 0 ||
        number >= 1e15) {
      std::string flag = key;
      std::ranges::replace(flag, '_', '-');
      throw Error(Code::kUsage, "--{} must be a number, not {}", flag, quote(text));
    }
    request[key] =
        number == std::floor(number) ? Json(static_cast<uint64_t>(number)) : Json(number);
  }
  return request;
}

cluster::Waiting shown_in(ProgressBar& bar) {
  return {[&bar](uint64_t done, uint64_t total) { bar.update(done, total); },
          [&bar](const std::string& text) { bar.note("Waiting: " + printable(text)); }};
}

}  // namespace headrace
