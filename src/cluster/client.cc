#include "cluster/client.h"

#include <nlohmann/json.hpp>
#include <random>

#include "base/checksum.h"
#include "base/ordering.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/workers.h"
#include "cluster/prefix.h"
#include "store/s3/encoding.h"

namespace headrace::cluster {
namespace {

constexpr Duration kBetweenRefreshes = std::chrono::milliseconds(250);
constexpr size_t kMostNodesTried = 4;

constexpr unsigned kMostAskedAtOnce = 16;
constexpr Duration kMoment = std::chrono::milliseconds(600);

// It ends the others' waits.
struct Answered : std::exception {
  explicit Answered(Field given) : answer(std::move(given)) {}

  Field answer;
};

uint64_t own_turn() {
  return s3::parse_number(environment("RANK").value_or("")).value_or(std::random_device()());
}

}  // namespace

Client::Client(ClientOptions options)
    : options_(std::move(options)),
      caller_(std::make_shared<Caller>(options_.key, options_.ca_file)),
      turn_(own_turn()),
      home_zone_(options_.zone) {}

Client::Client(std::shared_ptr<Caller> caller, Views views, std::string zone, std::string tenant)
    : options_{.zone = zone},
      caller_(std::move(caller)),
      own_views_(std::move(views)),
      tenant_(std::move(tenant)),
      turn_(own_turn()),
      home_zone_(std::move(zone)) {}

std::shared_ptr<const View> Client::view() {
  if (own_views_) return own_views_();
  std::unique_lock lock(mutex_);
  if (is_stale_ && Clock::now() >= refresh_after_) {
    const bool must_wait = !view_ && !problem_;
    lock.unlock();
    std::unique_lock turn(refreshing_, std::try_to_lock);
    while (must_wait && !turn &&
           !turn.try_lock_until(std::chrono::system_clock::now() + kInterruptInterval))
      check_interrupt();
    if (turn) refresh();
    lock.lock();
  }
  if (!view_ && problem_ && problem_->code() == Code::kDenied) throw Error(*problem_);
  return view_;
}

// Silent nodes take seconds to give up on, so after a moment the others are asked side by side.
Field Client::ask_for_members(std::vector<Url> nodes) {
  const Request request{.url = "/v1/members"};
  const std::string first = nodes.front().origin();
  std::erase_if(nodes, Caller::is_down);
  if (nodes.empty()) throw Error(Code::kIo, "the node {} cannot be reached", first);
  try {
    std::optional<TimeLimit> moment;
    if (nodes.size() > 1) moment.emplace(kMoment, "the first node");
    return ask_of({nodes.front()}, request);
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo || nodes.size() == 1) throw;
  }
  std::vector<std::optional<Error>> failures(nodes.size());
  try {
    parallel_for(nodes.size(), kMostAskedAtOnce, [&](size_t i) {
      try {
        throw Answered(ask_of({nodes[i]}, request));
      } catch (const Error& problem) {
        if (problem.code() != Code::kIo) throw;
        failures[i] = problem;
      }
    });
  } catch (const Answered& answered) {
    return answered.answer;
  }
  throw failures.front().value_or(Error(Code::kIo, "no node answers"));
}

void Client::refresh() {
  std::unique_lock lock(mutex_);
  if (!is_stale_ || Clock::now() < refresh_after_) return;
  const std::shared_ptr<const View> old = view_;
  lock.unlock();
  try {
    const Field answer = ask_for_members(nodes_for(old, ""));
    std::vector<Member> members;
    for (const Field& member : answer["nodes"].elements()) members.push_back(read_member(member));
    lock.lock();
    view_ = std::make_shared<const View>(std::move(members));
    if (home_zone_.empty()) home_zone_ = answer["zone"].text();
    is_stale_ = false;
    refresh_after_ = Clock::now() + kBetweenRefreshes;
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
    if (!lock) lock.lock();
    problem_ = problem;
    refresh_after_ = Clock::now() + kBetweenRefreshes;
  }
}

void Client::notice(const Response& response) {
  if (own_views_) return;
  const std::lock_guard lock(mutex_);
  const std::string_view stamp = response.header(kViewHeader);
  if (response.status == 0 || (view_ && !stamp.empty() && stamp != view_->stamp()))
    is_stale_ = true;
}

std::optional<Client::Route> Client::route(std::string_view typed) {
  Route route{view()};
  if (!route.view) {
    static std::atomic<bool> has_warned = false;
    const std::lock_guard lock(mutex_);
    if (problem_ && !has_warned.exchange(true))
      warn(fmt::format("reading without the cluster: {}", problem_->what()));
    return std::nullopt;
  }
  route.pool = route.view->pool_of(typed);
  if (route.pool == nullptr) return std::nullopt;
  {
    const std::lock_guard lock(mutex_);
    route.zone = home_zone_;
  }
  if (route.pool->size_of(route.zone) > 0) return route;
  route.zone = route.pool->origin.zone;
  for (const auto& [zone, members] : route.pool->zones) {
    if (route.pool->size_of(route.zone) == 0) route.zone = zone;
  }
  return route.pool->size_of(route.zone) > 0 ? std::optional(route) : std::nullopt;
}

// A few beside the origin or in this zone, then a few others, then those that the user named. Any
// that are down come last.
std::vector<Url> Client::nodes_for(const std::shared_ptr<const View>& view,
                                   std::string_view place) {
  std::vector<Url> nodes;
  if (view) {
    Members members;
    const View::Pool* const pool = view->pool_of(place);
    if (pool != nullptr) {
      for (const auto& [zone, some] : pool->zones)
        members.insert(members.end(), some.begin(), some.end());
    } else {
      for (const Member& member : view->members()) members.push_back(&member);
    }
    const std::lock_guard lock(mutex_);
    std::ranges::sort(members, {}, [&](const Member* member) {
      return std::tuple(pool == nullptr || member->zone != pool->origin.zone,
                        member->zone != home_zone_, member->is_draining,
                        member->hash * (2 * turn_ + 1));
    });
    for (size_t i = 0; i < members.size(); ++i) {
      if (i < kMostNodesTried || i + 2 >= members.size()) nodes.push_back(members[i]->url);
    }
  }
  for (const Url& named : options_.nodes) {
    if (std::ranges::count(nodes, named.origin(), &Url::origin) == 0) nodes.push_back(named);
  }
  return with_first(std::move(nodes), [](const Url& node) { return !Caller::is_resting(node); });
}

Field Client::ask_of(const std::vector<Url>& nodes, const Request& request) {
  std::optional<Error> first;
  std::optional<Field> doubtful;
  for (const Url& node : nodes) {
    const Response response = caller_->send(node, request);
    notice(response);
    const bool is_cut_off = !response.header(kCutOffHeader).empty();
    if (response.ok()) {
      Field answer = Field::parse(response.body, node.origin(), Code::kIo);
      if (!is_cut_off || request.method != "GET") return answer;
      if (!doubtful) doubtful = std::move(answer);
      continue;
    }
    Error problem = error_of(response);
    if (response.status != 0 && !is_cut_off && problem.code() != Code::kUnsupported)
      throw Error(problem);
    if (!first) first = std::move(problem);
  }
  if (doubtful) return *doubtful;
  throw first.value_or(Error(Code::kIo, "the cluster has no nodes"));
}

Field Client::ask(std::string_view method, const std::string& target, const std::string& body,
                  std::string_view place) {
  const std::shared_ptr<const View> known = view();
  return ask_of(nodes_for(known, place),
                {.method = std::string(method), .url = target, .body = body});
}

std::vector<std::string> Client::own_zones() {
  view();
  const std::lock_guard lock(mutex_);
  return home_zone_.empty() ? std::vector<std::string>() : std::vector{home_zone_};
}

Field Client::send(Intent intent) {
  if (intent.zones.empty() && intent.destination.empty()) intent.zones = own_zones();
  intent.place = without_links(intent.place);
  intent.destination = without_links(intent.destination);
  // It may be sent twice, and a running plan comes from each of a rank's model-parallel peers.
  if (intent.id.empty()) {
    const bool is_shared = intent.kind == Intent::Kind::kPlan && intent.is_running;
    intent.id =
        is_shared ? digest_of(options_.key.access + dump_json(as_json(intent))) : random_id();
    intent.id.resize(12);
  }
  return ask("POST", "/v1/intents", dump_json(as_json(intent)), intent.place);
}

std::string Client::submit(const Intent& intent) { return send(intent)["id"].text(); }

void Client::renew(const std::string& id, std::optional<RunPace> pace) {
  Json body = Json::object();
  if (pace) body = {{"step", pace->step}, {"steps_per_second", pace->steps_per_second}};
  ask("POST", fmt::format("/v1/intents/{}/renew", percent_encode(id)), dump_json(body));
}

void Client::cancel(const std::string& id) { ask("DELETE", "/v1/intents/" + percent_encode(id)); }

std::vector<std::string> Client::cached_saves(const std::string& place) {
  const std::string real = without_links(place);
  const Typed parts = split_typed(real);
  std::string_view folder = parts.key;
  while (folder.ends_with('/')) folder.remove_suffix(1);
  const Field live = ask("GET", "/v1/intents");
  std::vector<std::string> ids;
  for (const Field& one : live.elements()) {
    const std::string id = one["id"].text();
    if (one["kind"].text() == name_of(Intent::Kind::kCheckpoint) && !one.find("destination") &&
        one["place"].text() == fmt::format("{}/{}{}", folder, id, parts.query)) {
      ids.push_back(id);
    }
  }
  return ids;
}

}  // namespace headrace::cluster
