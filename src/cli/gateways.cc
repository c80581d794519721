#include "cli/gateways.h"

#include "base/settings.h"
#include "frontend/s3/s3.h"
#include "frontend/webhdfs/webhdfs.h"
#include "node/node.h"
#include "open/opener.h"

namespace headrace {

Gateways::Gateways(node::Node& node) : node_(node) {
  const node::Options& options = node.site().options;
  const node::GatewayOptions& wanted = options.gateways;
  if (wanted.nfs.empty() && !wanted.exports.empty())
    throw Error(Code::kUsage, "--export needs --nfs");
  if (wanted.webhdfs.empty() && wanted.trusts_user_names)
    throw Error(Code::kUsage, "--trust-user-names needs --webhdfs");
  if (wanted.s3.empty() && wanted.webhdfs.empty() && wanted.nfs.empty()) return;
  gateway_ = std::make_unique<gateway::Gateway>(node, make_opener_with(options.catalog));
  add("s3", wanted.s3, s3_gateway::make_handler);
  add("webhdfs", wanted.webhdfs, hdfs_gateway::make_handler);
  if (!wanted.nfs.empty())
    nfs_ = std::make_unique<nfs::Server>(*gateway_, options.server.most_connections);
}

void Gateways::add(const std::string& flag, const std::string& address,
                   HttpServer::Handler (*make_handler)(gateway::Gateway&)) {
  if (address.empty()) return;
  ServerOptions options = node_.site().options.server;
  options.listen = address;
  options.streams_bodies = true;
  // Hadoop keeps a request open for as long as its program keeps the file.
  if (flag == "webhdfs") options.stall = std::chrono::hours(12);
  if (const ListenAddress where = parse_listen_address("--" + flag, address); !where.is_loopback) {
    if (!node_.site().snapshot()->has_administrator) {
      throw Error(Code::kUsage, "with no key --{} serves only loopback, not {}", flag, where.host)
          .with_hint(
              "set HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY to the first administrator's");
    }
    if (options.certificate_file.empty())
      warn(fmt::format("with no --tls-cert, --{} crosses the network in the clear", flag));
  }
  http_[flag] = {std::make_unique<HttpServer>(options), make_handler(*gateway_)};
}

std::map<std::string, std::string> Gateways::start() {
  const char* scheme = node_.site().options.server.certificate_file.empty() ? "http" : "https";
  std::map<std::string, std::string> addresses;
  for (auto& [flag, http] : http_) {
    http.server->start(http.handler);
    addresses[flag] = fmt::format("{}://{}", scheme, http.server->address().text());
  }
  if (nfs_) {
    nfs_->start();
    addresses["nfs"] = "nfs://" + nfs_->address().text();
  }
  return addresses;
}

void Gateways::stop(Duration grace) {
  const Clock::time_point start = Clock::now();
  const auto left = [&] { return std::max(grace - since(start), Duration::zero()); };
  for (auto& [flag, http] : http_) http.server->stop(left());
  if (nfs_) nfs_->stop();
  if (gateway_) gateway_->stop();
  nfs_.reset();
}

}  // namespace headrace
