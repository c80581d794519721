#include "cluster/volume_calls.h"

#include "base/exit_gate.h"
#include "base/meter.h"
#include "base/text.h"
#include "cache/page.h"
#include "cluster/fallback.h"

namespace headrace::cluster {
namespace {

constexpr Duration kPatience = std::chrono::seconds(30);
constexpr Duration kPause = std::chrono::milliseconds(250);
constexpr size_t kNodesTried = 4;

Members nodes_for(const std::optional<Client::Route>& route, const VolumeCall& call) {
  if (!route) return {};
  return route->pool->rank(route->zone, object_name("", call.place), call.spread, kNodesTried);
}

// With no other way, a node that rests is asked whether it is back. It is not sent the call itself,
// which one that is only slow would carry out once for each try.
bool is_worth_a_try(Client& client, const Url& node, bool insists) {
  return !Caller::is_down(node) ||
         (insists && client.caller().send(node, {.url = "/healthz"}).status != 0);
}

}  // namespace

Field call_nodes(Client& client, const VolumeCall& call, bool* is_in_doubt) {
  const ExitGate gate;
  const Request request{
      .method = call.method,
      .url = fmt::format("/v1/{}?place={}&zone={}&tenant={}{}", call.route,
                         percent_encode(call.place, "/:"), percent_encode(client.stated_zone()),
                         client.tenant(), call.parameters),
      .body = call.body};
  std::string problem = "no node of the cluster answers";
  std::optional<Clock::time_point> failed_at;
  for (;; sleep_interruptibly(kPause)) {
    const std::optional<Client::Route> route = client.route(call.place);
    if (!route && !failed_at && client.view()) {
      throw Error(Code::kUnsupported, "{}: is not in an origin of the cluster",
                  printable(call.place))
          .with_hint("`headrace status` lists them, and `headrace serve --origin` adds one");
    }
    for (const Member* node : nodes_for(route, call)) {
      if (!is_worth_a_try(client, node->url, failed_at.has_value())) continue;
      const Response response = client.caller().send(node->url, request);
      client.notice(response);
      if (response.ok()) return Field::parse(response.body, node->url.origin(), Code::kIo);
      const Error error = error_of(response);
      if (error.code() != Code::kIo || error.errno_value() != 0) throw Error(error);
      if (is_in_doubt != nullptr && response.failure != Response::Failure::kUnreachable)
        *is_in_doubt = true;
      problem = error.what();
      Meter::note(Meter::kRetry);
    }
    if (!route) try_resting_nodes(client);
    failed_at = failed_at.value_or(Clock::now());
    if (since(*failed_at) > kPatience)
      throw Error(Code::kIo, "{}: through the cluster: {}", printable(call.place), problem);
  }
}

}  // namespace headrace::cluster
