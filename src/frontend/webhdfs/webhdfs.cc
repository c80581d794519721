#include "frontend/webhdfs/webhdfs.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "frontend/webhdfs/operations.h"

namespace headrace::hdfs_gateway {
namespace {

Reply path_reply(std::string_view path) {
  return json_reply(fmt::format(R"({{"Path":{}}})", json_text(path)));
}

Reply get_home(const Call& call) { return path_reply("/user/" + call.owner()); }

// At the top of the caller's grant on the path, since Hadoop renames into it.
Reply get_trash_root(const Call& call) {
  if (call.location.is_top()) return path_reply(fmt::format("/user/{}/.Trash", call.owner()));
  Location top{call.location.volume};
  for (const std::string& name : call.location.names) {
    if (call.caller.is_allowed(top.volume, top.path(), Right::kWrite)) break;
    top.names.push_back(name);
  }
  return path_reply(fmt::format("{}/.Trash-{}", top.shown(), call.owner()));
}

Reply get_defaults(const Call& /*call*/) {
  return json_reply(fmt::format(
      R"({{"FsServerDefaults":{{"blockSize":{},"bytesPerChecksum":512,"checksumType":2,"defaultStoragePolicyId":7,)"
      R"("encryptDataTransfer":false,"fileBufferSize":4096,"keyProviderUri":"","replication":1,"trashInterval":0,)"
      R"("writePacketSize":65536}}}})",
      kBlockBytes));
}

template <Reply (*operation)(const Call&)>
void answering(const SharedCall& call) {
  call->answer(operation(*call));
}

struct Route {
  std::string_view method;
  std::string_view name;
  std::optional<Right> right;  // On the path, before anything shows whether there is such a volume.
  void (*operation)(const SharedCall&);
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "open", Right::kRead, answering<open_file>},
    {"GET", "getfilestatus", Right::kList, answering<get_status>},
    {"GET", "getfilelinkstatus", Right::kList, answering<get_link_status>},
    {"GET", "getlinktarget", Right::kList, answering<get_link_target>},
    {"GET", "liststatus", Right::kList, answering<list_all>},
    {"GET", "liststatus_batch", Right::kList, answering<list_batch>},
    {"GET", "getfilechecksum", Right::kRead, answering<get_checksum>},
    {"GET", "getfileblocklocations", Right::kRead, answering<get_block_locations>},
    {"GET", "get_block_locations", Right::kRead, answering<get_located_blocks>},
    {"GET", "getcontentsummary", Right::kList, answering<get_content_summary>},
    {"GET", "getquotausage", Right::kList, answering<get_quota_usage>},
    {"GET", "getstatus", Right::kList, answering<get_space>},
    {"GET", "getaclstatus", Right::kList, answering<get_acl_status>},
    {"GET", "checkaccess", Right::kList, answering<check_permission>},
    {"GET", "getxattrs", Right::kRead, answering<get_xattrs>},
    {"GET", "listxattrs", Right::kRead, answering<list_xattrs>},
    {"GET", "gethomedirectory", std::nullopt, answering<get_home>},
    {"GET", "gettrashroot", std::nullopt, answering<get_trash_root>},
    {"GET", "getserverdefaults", std::nullopt, answering<get_defaults>},
    {"GET", "getdelegationtoken", std::nullopt, answering<get_token>},
    {"PUT", "renewdelegationtoken", std::nullopt, answering<renew_token>},
    {"PUT", "canceldelegationtoken", std::nullopt, answering<cancel_token>},
    {"PUT", "create", Right::kWrite, create_file},
    {"PUT", "mkdirs", Right::kList, answering<make_directories>},
    {"PUT", "createsymlink", Right::kWrite, answering<make_link>},
    {"PUT", "rename", Right::kWrite, answering<rename_path>},
    {"PUT", "setowner", Right::kWrite, answering<set_owner>},
    {"PUT", "setpermission", Right::kWrite, answering<set_permission>},
    {"PUT", "settimes", Right::kWrite, answering<set_times>},
    {"PUT", "setreplication", Right::kWrite, answering<set_replication>},
    {"PUT", "setxattr", Right::kWrite, answering<set_xattr>},
    {"PUT", "removexattr", Right::kWrite, answering<remove_xattr>},
    {"PUT", "setquota", Right::kWrite, answering<set_limits>},
    {"POST", "append", Right::kWrite, append_to_file},
    {"POST", "concat", Right::kWrite, answering<concatenate>},
    {"POST", "truncate", Right::kWrite, answering<truncate_file>},
    {"DELETE", "delete", Right::kWrite, answering<delete_path>},
});

void read_target(Call& call) {
  const std::string_view target = call.request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  if (!path.starts_with(kPrefix) || (path.size() > kPrefix.size() && path[kPrefix.size()] != '/'))
    throw Fault(Thrown::kNotFound, "WebHDFS is at {}/.", kPrefix);
  call.query = gateway::parse_query(target.substr(std::min(path.size() + 1, target.size())));
  for (auto& parameter : call.query) parameter.first = lower_case(parameter.first);
  call.location = Location::parse("/" + percent_decode(path.substr(kPrefix.size())));
}

const Route& route_of(const Call& call) {
  const std::string name = lower_case(call.required("op"));
  const auto* const route = std::ranges::find(kRoutes, name, &Route::name);
  if (route == kRoutes.end())
    throw Fault(Thrown::kUnsupported, "This gateway does not offer {}.", quote(call.text("op")));
  if (route->method != call.request.method)
    throw invalid_parameter("op",
                            fmt::format("{} needs the method {}", call.text("op"), route->method));
  return *route;
}

void start(const SharedCall& call) {
  read_target(*call);
  const Route& route = route_of(*call);
  // YARN renews a job's token with no credentials but the token itself.
  if (route.name == "renewdelegationtoken") {
    route.operation(call);
    return;
  }
  authenticate(*call);
  if (route.right && !call->location.is_top())
    allow(call->caller, call->location.volume, call->location.path(), *route.right);
  const auto work = route.method == "GET" ? gateway::Work::kRead : gateway::Work::kWrite;
  call->gateway.post(work, call->owner(), [call, &route] {
    try {
      route.operation(call);
    } catch (...) {
      call->fail(std::current_exception());
    }
  });
}

}  // namespace

HttpServer::Handler make_handler(gateway::Gateway& gateway) {
  return [&gateway](Incoming request, Respond respond) {
    ++gateway.counters().webhdfs_requests;
    const auto call = std::make_shared<Call>(Call{gateway, std::move(request), std::move(respond)});
    call->caller.known = gateway.snapshot();
    try {
      start(call);
    } catch (...) {
      call->fail(std::current_exception());
    }
  };
}

}  // namespace headrace::hdfs_gateway
