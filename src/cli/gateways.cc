#include "cli/gateways.h"

#include "base/settings.h"
#include "frontend/s3/s3.h"
#include "node/node.h"
#include "open/opener.h"

namespace headrace {

Gateways::Gateways(node::Node& node) : node_(node) {
  const node::Options& options = node.site().options;
  if (options.gateways.s3.empty()) return;
  gateway_ = std::make_unique<gateway::Gateway>(node, make_opener_with(options.catalog));
  add("s3", options.gateways.s3, s3_gateway::make_handler);
}

void Gateways::add(const std::string& flag, const std::string& address,
                   HttpServer::Handler (*make_handler)(gateway::Gateway&)) {
  if (address.empty()) return;
  ServerOptions options = node_.site().options.server;
  options.listen = address;
  options.streams_bodies = true;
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
  return addresses;
}

void Gateways::stop(Duration grace) {
  const Clock::time_point start = Clock::now();
  const auto left = [&] { return std::max(grace - since(start), Duration::zero()); };
  for (auto& [flag, http] : http_) http.server->stop(left());
  if (gateway_) gateway_->stop();
}

}  // namespace headrace
