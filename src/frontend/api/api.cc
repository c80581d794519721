#include "frontend/api/api.h"

#include <nlohmann/json.hpp>

#include "frontend/api/auth.h"
#include "frontend/api/disks.h"
#include "frontend/api/volumes.h"
#include "frontend/web/page.h"
#include "node/json_reply.h"
#include "node/status.h"
#include "node/switching.h"

namespace headrace::api {
namespace {

constexpr unsigned kMostWaitingCalls = 2048;  // Of one tenant.

using node::json_reply;

Reply failure_reply(node::Site& site, const Error& error) {
  if (error.code() == Code::kDenied) ++site.counters.refusals;
  Reply reply = json_reply(dump_json(cluster::as_json(error)));
  reply.status = cluster::status_of(error.code());
  return reply;
}

Reply stamped(Reply reply, const node::Snapshot& known) {
  reply.headers.emplace_back(cluster::kViewHeader, known.view->stamp());
  return reply;
}

Reply marked_if_cut_off(Reply reply, const node::Site& site) {
  if (site.snapshot()->is_old() || !site.catalog_problem().empty())
    reply.headers.emplace_back(cluster::kCutOffHeader, "1");
  return reply;
}

Reply guarded(node::Site& site, const std::function<Reply()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    return failure_reply(site, error);
  } catch (const std::exception& error) {
    return failure_reply(site, Error(Code::kIo, "{}", error.what()));
  }
}

// For the Basic scheme a browser would ask for the secret itself, and send it.
Reply challenged(Reply reply, bool is_for_browser) {
  reply.status = 401;
  reply.headers.emplace_back("www-authenticate",
                             is_for_browser ? "Headrace" : "Basic realm=\"headrace\"");
  return reply;
}

Reply refreshed(node::Site& site) {
  return guarded(site, [&site] {
    site.refresh();
    return json_reply("{}");
  });
}

}  // namespace

void Api::handle(Incoming request, const Respond& respond) {
  try {
    route(request, respond);
  } catch (const Error& error) {
    respond(stamped(failure_reply(node_.site(), error), *node_.site().snapshot()));
  }
}

Reply Api::metrics(bool is_of_pools) {
  return {200,
          {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}},
          metrics_text(is_of_pools ? overview_.metrics_of_pools()
                                   : metrics_of(node_.site(), node_.http_counters()))};
}

void Api::route(Incoming& request, const Respond& respond) {
  node::Site& site = node_.site();
  const std::string_view path =
      std::string_view(request.target).substr(0, request.target.find('?'));
  if (path == "/healthz") {
    respond(
        json_reply(dump_json({{"status", "ok"}, {"catalog_up", site.catalog_problem().empty()}})));
    return;
  }
  const bool is_page = path == "/" && (request.method == "GET" || request.method == "HEAD");
  Call call{request.method, parts_of(request.target), cluster::Parameters(request.target)};
  try {
    const auto known = site.snapshot();
    call.asker = authenticate(request, call.parameters.text("tenant"), known, site.catalog.key(),
                              node_.is_open(*known));
  } catch (const Error& error) {
    respond(challenged(is_page ? web::page() : failure_reply(site, error),
                       is_page || path == kOverviewRoute));
    return;
  }
  if (route_reads(call, respond)) return;
  const std::string tenant = call.asker.tenant->name;
  if (is_page) {
    respond(web::page());
  } else if (path == kOverviewRoute && call.method == "GET") {
    post(callers_, tenant, respond, [this, call = std::make_shared<const Call>(std::move(call))] {
      return overview_.answer(*call->asker.tenant, call->parameters);
    });
  } else if (path == "/v1/sync" && call.asker.is_node) {
    syncer_.post(0, [&site, respond] { respond(refreshed(site)); });
  } else if (path == "/metrics" || path == "/metrics/pools") {
    call.asker.tenant->check_admin("read the metrics");
    post(callers_, tenant, respond,
         [this, is_of_pools = path != "/metrics"] { return metrics(is_of_pools); });
  } else if (is_for_disks(call)) {
    call.body = std::move(request.body);
    answer_for_disks(node_.disks(), std::move(call), respond);
  } else if (is_for_volumes(call)) {
    call.body = std::move(request.body);
    post(volume_callers_, tenant, respond,
         [&site, call = std::make_shared<const Call>(std::move(call))] {
           return answer_for_volumes(site, *call);
         });
  } else {
    if (call.path.empty())
      throw Error(Code::kNotFound, "the routes are /, /healthz, /metrics and /v1/...");
    call.body = std::move(request.body);
    const bool lists_origin =
        call.method == "POST" && (call.path.back() == "intents" || call.path.back() == "releases");
    post(lists_origin ? admitters_ : callers_, tenant, respond,
         [this, call = std::make_shared<const Call>(std::move(call))] {
           return json_reply(dump_json(control(node_, *call)), call->asker.tenant->name);
         });
  }
}

void Api::post(FairWorkers& workers, const std::string& tenant, const Respond& respond,
               std::function<Reply()> work) {
  if (workers.count_of(tenant) >= kMostWaitingCalls)
    throw Error(Code::kIo, "the tenant has {} calls waiting at this node", kMostWaitingCalls);
  workers.post(tenant, [this, respond, work = std::move(work)] {
    node::Site& site = node_.site();
    Reply reply = guarded(site, work);
    // The call may be the first to find the catalog gone.
    if (reply.status == cluster::status_of(Code::kIo) && site.catalog_problem().empty())
      refreshed(site);
    respond(marked_if_cut_off(stamped(std::move(reply), *site.snapshot()), site));
  });
}

Reply Api::members() {
  const auto known = node_.site().snapshot();
  const std::lock_guard lock(mutex_);
  if (members_.first != known->view->stamp()) {
    Json nodes = Json::array();
    for (const cluster::Member& member : known->view->members())
      nodes.push_back(cluster::as_json(member));
    members_ = {
        known->view->stamp(),
        json_reply(dump_json({{"zone", node_.site().self.zone}, {"nodes", std::move(nodes)}}),
                   std::string(cluster::kNodeAccessKey))};
  }
  return members_.second;
}

// Those that need no catalog.
bool Api::route_reads(const Call& call, const Respond& respond) {
  node::Site& site = node_.site();
  if (call.method == "GET" && call.path.size() == 3 && call.path[0] == "channels" &&
      call.path[2] == "heading") {
    const Json heading = heading_of(*call.asker.known, *call.asker.tenant, call.path[1]);
    respond(marked_if_cut_off(json_reply(dump_json(heading)), site));
    return true;
  }
  const std::string_view name = call.path.size() == 1 ? std::string_view(call.path[0]) : "";
  if (call.method == "POST" && name == "adopt" && call.asker.is_node) {
    node_.reads().adopt(call.asker, read_block_request(call.parameters),
                        call.parameters.text("from"),
                        [&site, respond](const std::optional<Error>& failure) {
                          respond(failure ? failure_reply(site, *failure) : json_reply("{}"));
                        });
    return true;
  }
  if (call.method != "GET") return false;
  if (name == "blocks" || name == "checksums") {
    read_block(call, name == "blocks", respond);
  } else if (name == "decoded") {
    node_.decodes().decode(call.asker, cluster::read_decode_request(call.parameters),
                           [known = call.asker.known, respond](Reply reply) {
                             respond(stamped(std::move(reply), *known));
                           });
  } else if (name == "members") {
    respond(members());
  } else if (name == "stat" || name == "list" || name == "walk") {
    look_up(call, respond);
  } else {
    return false;
  }
  return true;
}

void Api::look_up(const Call& call, const Respond& respond) {
  using Kind = node::Lookups::Kind;
  const std::string& name = call.path[0];
  Kind kind = call.parameters.has("sealed") ? Kind::kSealed : Kind::kStat;
  if (call.parameters.has("checksums")) kind = Kind::kChecksums;
  if (name != "stat") kind = name == "list" ? Kind::kList : Kind::kWalk;
  node_.lookups().look_up(
      call.asker, kind, call.parameters.text("place"),
      [&site = node_.site(), respond](const Reply& answer, const std::optional<Error>& failure) {
        respond(stamped(failure ? failure_reply(site, *failure) : answer, *site.snapshot()));
      });
}

void Api::read_block(const Call& call, bool wants_bytes, const Respond& respond) {
  node_.reads().read(
      call.asker, read_block_request(call.parameters), wants_bytes,
      [&site = node_.site(), known = call.asker.known, respond](node::Answer answer) {
        if (answer.failure) {
          respond(stamped(failure_reply(site, *answer.failure), *known));
          return;
        }
        Reply reply{.body = std::move(answer.bytes), .file = std::move(answer.file)};
        reply.headers.reserve(4);
        reply.headers.emplace_back(cluster::kCopiesHeader, std::to_string(answer.copies));
        if (answer.waited > Duration())
          reply.headers.emplace_back(cluster::kWaitedHeader, std::to_string(answer.waited.count()));
        if (answer.spread > 0) {
          reply.status = cluster::kSpreadStatus;
          reply.body = std::to_string(answer.spread);
        } else {
          reply.headers.emplace_back(cluster::kCrcHeader, fmt::format("{:08x}", answer.crc));
          reply.headers.emplace_back("content-type", "application/octet-stream");
        }
        respond(stamped(std::move(reply), *known));
      });
}

}  // namespace headrace::api
