#include "base/text.h"
#include "frontend/webhdfs/operations.h"
#include "frontend/webhdfs/token.h"

namespace headrace::hdfs_gateway {
namespace {

using SharedTenant = std::shared_ptr<const node::Tenant>;

SharedTenant by_key(std::string_view proof, const node::Snapshot& known) {
  const std::string pair = gateway::from_base64(proof).value_or("");
  const std::string access = pair.substr(0, pair.find(':'));
  const auto found = known.keys.find(access);
  if (found == known.keys.end() ||
      !gateway::is_same_secret(pair, access + ":" + found->second->key.secret))
    throw Fault(Thrown::kSecurity, "The gateway does not know this key.");
  return found->second;
}

SharedTenant by_name(const std::string& name, const node::Snapshot& known) {
  const auto found = known.tenants.find(name);
  if (found == known.tenants.end())
    throw Fault(Thrown::kAccessControl, "Permission denied: there is no tenant {}.", quote(name));
  return found->second;
}

SharedTenant tenant_of(Call& call) {
  const node::Snapshot& known = *call.caller.known;
  const std::string_view header = call.request.header("authorization");
  const std::string name = call.text("user.name");
  if (const std::string text = call.text("delegation"); !text.empty()) {
    call.proof = Proof::kToken;
    return known.keys.at(read_token(text, known).access_key);
  }
  // A browser sends a password that it has been given along with any page's forms.
  if (!call.request.header("origin").empty())
    throw Fault(Thrown::kSecurity, "A request from a web page needs a token.");
  if (lower_case(header.substr(0, 6)) == "basic ") {
    call.proof = Proof::kKey;
    return by_key(header.substr(6), known);
  }
  if (call.gateway.options().trusts_user_names && !name.empty()) return by_name(name, known);
  throw Fault(Thrown::kSecurity,
              "The gateway needs a token, which `headrace token` makes, or a key.");
}

}  // namespace

void authenticate(Call& call) {
  SharedTenant tenant;
  try {
    tenant = tenant_of(call);
  } catch (const Fault&) {
    if (!call.gateway.is_open_to(*call.caller.known, call.request)) throw;
    call.proof = Proof::kNone;
    tenant = call.caller.known->tenant(node::kOperator);
  }
  if (const std::string other = call.text("doas"); !other.empty() && other != tenant->name) {
    if (!tenant->is_admin)
      throw Fault(Thrown::kAccessControl, "Only an administrator may act as {}.", quote(other));
    tenant = by_name(other, *call.caller.known);
  }
  call.caller = call.gateway.caller_for(call.caller.known, std::move(tenant));
}

// Hadoop's client takes none to mean that it should send its user's name.
Reply get_token(const Call& call) {
  if (call.proof == Proof::kNone) return json_reply(R"({"Token":null})");
  if (call.proof == Proof::kToken)
    throw Fault(Thrown::kIo,
                "A delegation token can be issued only for a key, and not for a token.");
  if (call.caller.tenant->key.access.empty()) throw Fault(Thrown::kIo, "The tenant has no key.");
  const Token token = make_token(call.caller.tenant->key, kTokenLife, call.text("renewer"));
  const std::string service = call.text("service").empty()
                                  ? std::string(call.request.header("host"))
                                  : call.text("service");
  return json_reply(fmt::format(R"({{"Token":{{"urlString":"{}"}}}})",
                                webhdfs::url_text(token.parts(call.gateway.has_tls(), service))));
}

// A token needs no renewal, and whoever has it may learn when it ends.
Reply renew_token(const Call& call) {
  return json_reply(fmt::format(R"({{"long":{}}})",
                                read_token(call.required("token"), *call.caller.known).expires_ms));
}

Reply cancel_token(const Call& /*call*/) {
  throw Fault(Thrown::kUnsupported,
              "A token ends when it expires, or with `headrace tenant set NAME --new-key`.");
}

}  // namespace headrace::hdfs_gateway
