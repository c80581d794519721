#include "net/metrics_server.h"

#include <openssl/crypto.h>
#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"
#include "net/http_server.h"

namespace headrace {
namespace {

prometheus::MetricType type_of(const Metric& metric) {
  using enum prometheus::MetricType;
  if (metric.name.ends_with("_total")) return Counter;
  return metric.samples.empty() || metric.samples.front().quantiles.empty() ? Gauge : Summary;
}

std::vector<prometheus::MetricFamily> families_of(const std::vector<Metric>& metrics) {
  std::vector<prometheus::MetricFamily> families;
  for (const Metric& metric : metrics) {
    auto& family =
        families.emplace_back(prometheus::MetricFamily{metric.name, metric.help, type_of(metric)});
    for (const Metric::Sample& sample : metric.samples) {
      prometheus::ClientMetric& added = family.metric.emplace_back();
      for (const auto& [name, value] : sample.labels) added.label.push_back({name, value});
      added.counter.value = added.gauge.value = added.summary.sample_sum = sample.value;
      added.summary.sample_count = sample.count;
      for (const auto& [share, value] : sample.quantiles)
        added.summary.quantile.push_back({share, value});
    }
  }
  return families;
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(std::function<std::vector<Metric>()> collect) : collect_(std::move(collect)) {}

  std::vector<prometheus::MetricFamily> Collect() const override { return families_of(collect_()); }

 private:
  std::function<std::vector<Metric>()> collect_;
};

// Only numbers reach the library, whose own syntax has lists, redirects and TLS.
ListenAddress parse_address(const std::string& text) {
  const auto refusal = [&text] {
    return Error(
        Code::kUsage,
        "metrics must be a port, or an IPv4 address and a port such as 127.0.0.1:9400, not {}",
        quote(text));
  };
  if (text.starts_with('[')) throw refusal();
  try {
    return parse_listen_address("metrics", text);
  } catch (const Error&) {
    throw refusal();
  }
}

bool is_equal_secret(const std::string& a, const std::string& b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace

std::string metrics_text(const std::vector<Metric>& metrics) {
  return prometheus::TextSerializer().Serialize(families_of(metrics));
}

struct MetricsServer::Parts {
  std::shared_ptr<Collector> collector;
  std::optional<prometheus::Exposer> exposer;
};

MetricsServer::MetricsServer(const std::string& address,
                             std::function<std::vector<Metric>()> collect)
    : parts_(std::make_unique<Parts>()) {
  const auto [host, port, is_loopback, is_wildcard] = parse_address(address);
  const std::string user = environment("HEADRACE_ACCESS_KEY").value_or("");
  const std::string password = environment("HEADRACE_SECRET_KEY").value_or("");
  if (!is_loopback && (user.empty() || password.empty())) {
    throw Error(Code::kUsage, "metrics on {} would be open to the network", host)
        .with_hint(
            "set HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY, and give them to Prometheus as "
            "basic_auth");
  }
  try {
    parts_->exposer.emplace(
        std::vector<std::string>{"listening_ports", fmt::format("{}:{}", host, port), "num_threads",
                                 "4", "request_timeout_ms", "3000"});
  } catch (const std::runtime_error&) {
    throw Error(Code::kIo, "cannot serve metrics on {}:{}", host, port)
        .with_hint("the port may be taken; each loader needs its own, and 0 takes a free one");
  }
  if (!is_loopback) {
    parts_->exposer->RegisterAuth(
        [user, password](const std::string& name, const std::string& secret) {
          return is_equal_secret(secret, password) && name == user;
        });
  }
  parts_->collector = std::make_shared<Collector>(std::move(collect));
  parts_->exposer->RegisterCollectable(parts_->collector);
  url_ = fmt::format("http://{}:{}/metrics", host, parts_->exposer->GetListeningPorts().at(0));
}

MetricsServer::~MetricsServer() = default;

}  // namespace headrace
