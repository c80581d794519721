#include "frontend/api/volumes.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/text.h"
#include "cluster/prefix.h"
#include "node/json_reply.h"
#include "volume/store.h"

namespace headrace::api {
namespace {

// Before the caller gives up.
constexpr Duration kLongestCall = std::chrono::seconds(100);
constexpr size_t kMostRemoved = 1024;
constexpr int kRefusedStatus = 409;

constexpr std::array<std::string_view, 7> kRoutes{"entries", "files",  "uploads", "folders",
                                                  "moves",   "clones", "removals"};

enum class Right : std::uint8_t { kList, kRead, kWrite };
// Whether a link at the end of a place is followed.
enum class End : std::uint8_t { kFollowed, kKept };

// The store follows no links, so it acts on this very key or on nothing.
struct Checked {
  volume::VolumeStore& store;
  std::string key;
};

class Handler {
 public:
  Handler(const node::Site& site, const Call& call) : site_(site), call_(call) {}

  Json answer() {
    const std::string route = call_.method + " " + call_.path[0];
    if (call_.path.size() == 2 && call_.path[0] == "uploads") return on_upload(call_.path[1]);
    if (call_.path.size() == 1) {
      if (route == "GET entries") return entries();
      if (route == "PUT files") return put();
      if (route == "POST uploads") return begin_upload();
      if (route == "POST folders") return make_folder();
      if (route == "POST moves") return move();
      if (route == "POST clones") return clone();
      if (route == "POST removals") return remove();
    }
    throw no_route();
  }

 private:
  Error no_route() const {
    return {Code::kNotFound, "there is no such route for {} /v1/{}", printable(call_.method),
            call_.path[0]};
  }

  const std::string& parameter(std::string_view name) const { return call_.parameters.text(name); }

  IfExists if_exists() const {
    return call_.parameters.has("absent") ? IfExists::kFail : IfExists::kReplace;
  }

  void allow(const std::string& place, Right right) const {
    const node::Tenant& tenant = *call_.asker.tenant;
    right == Right::kWrite ? tenant.check_write(place) : tenant.check_read(place);
    if (right == Right::kList) return;
    call_.asker.known->check_zone(place, site_.self.zone);
    if (!parameter("zone").empty()) call_.asker.known->check_zone(place, parameter("zone"));
  }

  bool is_allowed(const std::string& place, Right right) const {
    try {
      allow(place, right);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  // One that could take away the top folder of its grant could make it again without the quota.
  void keep_quota(const Checked& place) const {
    if (is_allowed(place.key.substr(0, place.key.rfind('/')), Right::kWrite) ||
        !place.store.has_quota(place.key))
      return;
    throw Error(Code::kDenied, "{}: has a quota, so it stays: only what it holds can be removed",
                printable(place.key));
  }

  // Both as it is typed and where its links lead.
  Checked check(const std::string& typed, Right right, End end) {
    const Place place = site_.origins.locate(typed);
    allow(typed, right);
    auto* const store = dynamic_cast<volume::VolumeStore*>(place.store.get());
    if (store == nullptr)
      throw Error(Code::kUsage, "{}: this route is for volumes", printable(typed));
    std::string real = typed;
    if (end == End::kFollowed) {
      real = store->without_links(typed);
    } else if (const Place parent = place.parent(); parent.key != typed) {
      std::string& known = parents_[parent.key];
      if (known.empty()) known = store->without_links(parent.key);
      real = fmt::format("{}/{}", known, place.name());
    }
    if (!site_.origins.has(real))
      throw Error(Code::kUnsupported, "{}: is a link out of the node's origins", printable(typed));
    allow(real, right);
    return {*store, std::move(real)};
  }

  Checked target() { return check(parameter("place"), Right::kWrite, End::kKept); }

  std::string_view bytes() const {
    if (call_.parameters.has("crc32c") &&
        lower_case(parameter("crc32c")) != fmt::format("{:08x}", crc32c(call_.body))) {
      throw Error(Code::kCorrupt, "{}: the bytes that arrived fail their checksum",
                  printable(parameter("place")));
    }
    return call_.body;
  }

  // Whether bytes would get out from under a rule without passing its checks.
  bool slips_a_rule(const std::string& from, const std::string& to) const {
    return std::ranges::any_of(call_.asker.known->rules, [&](const node::Rule& rule) {
      return cluster::covers(from, rule.prefix) ||
             (cluster::covers(rule.prefix, from) && !cluster::covers(rule.prefix, to));
    });
  }

  Json entries() {
    const auto [store, key] = check(parameter("place"), Right::kList, End::kFollowed);
    volume::VolumeStore::Page page = store.page(
        key, parameter("after"), call_.parameters.has("deep"), [&](const std::string& real) {
          return site_.origins.has(real) && is_allowed(real, Right::kList);
        });
    Json entries = Json::array();
    for (ObjectInfo& entry : page.entries) {
      entry.key.erase(0, key.size() + 1);
      entries.push_back(cluster::as_json(entry));
    }
    return {{"entries", std::move(entries)}, {"more", !page.is_last}};
  }

  Json put() {
    const auto [store, key] = target();
    const auto writer = store.create(key, if_exists());
    writer->append(bytes());
    writer->commit();
    return {{"version", writer->version()}};
  }

  Json begin_upload() {
    const auto [store, key] = target();
    return {{"upload", store.begin_upload(key, call_.parameters.number("size", 0))}};
  }

  Json on_upload(const std::string& id) {
    const auto [store, key] = target();
    if (call_.method == "POST")
      return {
          {"version", store.finish_upload(key, id, call_.parameters.number("size"), if_exists())}};
    if (call_.method == "PUT") {
      store.write_part(key, id, call_.parameters.number("offset"), bytes());
    } else if (call_.method == "DELETE") {
      store.abort_upload(key, id);
    } else {
      throw no_route();
    }
    return Json::object();
  }

  Json make_folder() {
    const auto [store, key] = check(parameter("place"), Right::kWrite, End::kFollowed);
    store.make_folder(key);
    return Json::object();
  }

  Json move() {
    const auto [store, from] = target();
    allow(from, Right::kRead);
    keep_quota({store, from});
    const Checked destination = check(parameter("to"), Right::kWrite, End::kKept);
    keep_quota(destination);
    const std::string& to = destination.key;
    return {{"moved", !slips_a_rule(from, to) && store.move(from, to)}};
  }

  Json clone() {
    const auto [store, from] = check(parameter("place"), Right::kRead, End::kFollowed);
    const std::string to = check(parameter("to"), Right::kWrite, End::kKept).key;
    return {{"cloned", !slips_a_rule(from, to) &&
                           store.clone({.key = from, .version = parameter("version")}, to)}};
  }

  Json remove() {
    const Field places = Field::parse(call_.body, "the request", Code::kUsage)["places"];
    if (places.elements().size() > kMostRemoved) throw places.complaint("may have at most 1,024");
    std::map<volume::VolumeStore*, std::vector<std::string>> keys;
    for (const Field& place : places.elements()) {
      const auto [store, key] = check(percent_decode(place.text()), Right::kWrite, End::kKept);
      keep_quota({store, key});
      keys[&store].push_back(key);
    }
    for (const auto& [store, some] : keys) store->remove_many(some);
    return Json::object();
  }

  const node::Site& site_;
  const Call& call_;
  std::map<std::string, std::string> parents_;  // Without their links.
};

}  // namespace

bool is_for_volumes(const Call& call) {
  return !call.path.empty() && std::ranges::count(kRoutes, call.path[0]) > 0;
}

Reply answer_for_volumes(const node::Site& site, const Call& call) {
  try {
    const TimeLimit limit(kLongestCall, "the call");
    return node::json_reply(dump_json(Handler(site, call).answer()), call.asker.tenant->name);
  } catch (const Error& error) {
    if (error.code() != Code::kIo || error.errno_value() == 0) throw;
    Json failure = cluster::as_json(error);
    failure["code"] = "refused";
    failure["errno"] = error.errno_value();
    Reply reply = node::json_reply(dump_json(failure));
    reply.status = kRefusedStatus;
    return reply;
  }
}

}  // namespace headrace::api
