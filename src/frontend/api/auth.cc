#include "frontend/api/auth.h"

#include <openssl/crypto.h>

#include "base/process.h"
#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::api {
namespace {

constexpr int64_t kLargestSkewMs = 15 * 60'000;

bool is_same(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

Error wrong_key() {
  return Error(Code::kDenied, "the cluster does not know this key")
      .with_hint("check HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY");
}

// A page in a browser can reach loopback too: by a name of its own, or by sending a form.
void check_not_from_page(const Incoming& request, bool checks_host) {
  const auto host = parse_url("http://" + std::string(request.header("host")));
  const bool is_named_otherwise = checks_host && host && !host->is_loopback();
  if (is_named_otherwise || (request.method != "GET" && !request.header("origin").empty()))
    throw Error(Code::kDenied, "a request from a web page needs a signature");
}

// No signed text is this short, so no request's signature is such a key.
cluster::Key overview_key(const cluster::Key& key) {
  return {key.access, s3::to_hex(s3::hmac_sha256(key.secret, "overview"))};
}

bool is_for_overview(const Incoming& request) {
  const std::string_view target = request.target;
  return request.method == "GET" && target.substr(0, target.find('?')) == kOverviewRoute;
}

// Returns the access key.
std::string check_signature(const Incoming& request, std::string_view proof,
                            const node::Snapshot& known, const cluster::Key& node_key) {
  const size_t first = proof.find(':');
  const std::string_view access = proof.substr(0, first);
  const auto time = s3::parse_number(proof.substr(first + 1, proof.rfind(':') - first - 1));
  const auto tenant = known.keys.find(access);
  if (!time || (tenant == known.keys.end() && access != node_key.access)) throw wrong_key();
  const cluster::Key& key = access == node_key.access ? node_key : tenant->second->key;
  const auto time_ms = static_cast<int64_t>(std::min<uint64_t>(*time, uint64_t{1} << 62U));
  const auto is_signed_with = [&](const cluster::Key& one) {
    return is_same(request.header("authorization"),
                   cluster::sign(one, request.method, request.target, request.body, time_ms));
  };
  const bool is_signed =
      is_signed_with(key) || (is_for_overview(request) && is_signed_with(overview_key(key)));
  if (!is_signed) throw wrong_key();
  if (std::abs(now_ms() - time_ms) > kLargestSkewMs)
    throw Error(Code::kDenied, "the clocks of this host and of the node are over 15 minutes apart");
  return key.access;
}

std::string check_password(std::string_view proof, const node::Snapshot& known) {
  for (const auto& [access, tenant] : known.keys) {
    if (is_same(proof, s3::to_base64(access + ":" + tenant->key.secret))) return access;
  }
  throw wrong_key();
}

}  // namespace

node::Asker authenticate(const Incoming& request, const std::string& tenant,
                         std::shared_ptr<const node::Snapshot> known, const cluster::Key& node_key,
                         bool is_open) {
  const std::string_view header = request.header("authorization");
  const std::string scheme = lower_case(header.substr(0, header.find(' ')));
  const std::string_view proof = header.substr(std::min(scheme.size() + 1, header.size()));
  node::Asker asker{std::move(known)};
  if (header.empty()) {
    if (!is_open || !request.is_from_loopback) {
      throw Error(Code::kDenied, "the cluster needs a key")
          .with_hint("set HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY");
    }
    check_not_from_page(request, true);
    asker.tenant = asker.known->tenant(node::kOperator);
    return asker;
  }
  if (scheme == "basic") check_not_from_page(request, false);
  const std::string access = scheme == "basic"
                                 ? check_password(proof, *asker.known)
                                 : check_signature(request, proof, *asker.known, node_key);
  asker.is_node = access == node_key.access;
  asker.tenant = asker.is_node ? asker.known->tenant(tenant.empty() ? node::kOperator : tenant)
                               : asker.known->keys.find(access)->second;
  return asker;
}

}  // namespace headrace::api
