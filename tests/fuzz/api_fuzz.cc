// What a node parses of a request, before and after it knows the key. The lines are the method, the
// target and the Authorization header; the rest is the body.
#include <nlohmann/json.hpp>

#include "cluster/prefix.h"
#include "frontend/api/auth.h"
#include "frontend/api/control.h"
#include "fuzz.h"
#include "plan/run.h"

namespace headrace {
namespace {

void unless_refused(const std::function<void()>& parse) {
  try {
    parse();
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
}

std::shared_ptr<const node::Snapshot> snapshot() {
  auto known = std::make_shared<node::Snapshot>();
  known->keys["a"] = known->tenants["a"] =
      std::make_shared<const node::Tenant>(node::Tenant{"a", {"a", "b"}});
  return known;
}

}  // namespace

void fuzz(std::string_view input) {
  const auto line = [&input] {
    std::string text(input.substr(0, input.find('\n')));
    input.remove_prefix(std::min(text.size() + 1, input.size()));
    return text;
  };
  const Incoming request{line(), line(), {{"authorization", line()}}, std::string(input)};
  unless_refused([&] {
    const node::Asker asker =
        api::authenticate(request, "", snapshot(), {".node", "secret"}, false);
    require(!asker.is_node && asker.tenant->name == "a");
  });
  api::parts_of(request.target);
  unless_refused([&] {
    const auto read = cluster::read_block_request(cluster::Parameters(request.target));
    require(read.range.size() > 0 && read.range.end <= read.object.bytes_in(read.index));
    require(cluster::read_block_request(cluster::Parameters(target_of(read))).object ==
            read.object);
    const std::string& place = read.object.place;
    if (cluster::is_clean(place) && cluster::covers("/a", place))
      require((place + "/").find("/../") == std::string::npos);
  });
  const Field body = Field::parse(request.body, "the request", Code::kUsage);
  unless_refused([&] {
    node::Tenant tenant;
    apply_settings(body, tenant);
    apply_settings(node::parse_stored(dump_json(as_json(tenant))), tenant);
  });
  const Intent intent = read_intent(body);
  try {  // What is accepted is stored, and every node must be able to read it back.
    read_intent(node::parse_stored(dump_json(as_json(intent))));
  } catch (const Error&) {
    require(false);
  }
  if (!intent.state.empty()) decode_state(intent.state, "the state");
}

}  // namespace headrace
