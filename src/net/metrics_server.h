// Serves /metrics to Prometheus.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace headrace {

struct Metric {
  struct Sample {
    std::map<std::string, std::string> labels;
    double value = 0;  // Of a summary, the sum.
    uint64_t count = 0;
    std::map<double, double> quantiles;
  };

  std::string name;  // A counter's ends in "_total". Others are summaries if they have quantiles.
  std::string help;
  std::vector<Sample> samples;
};

// In Prometheus' text format.
std::string metrics_text(const std::vector<Metric>& metrics);

// A forked child must neither use nor destroy its parent's.
class MetricsServer {
 public:
  // `address` is "PORT", on loopback, or "HOST:PORT"; port 0 takes a free one. Elsewhere than on
  // loopback, it demands HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY as user and password.
  // `collect` is called on the server's threads.
  MetricsServer(const std::string& address, std::function<std::vector<Metric>()> collect);
  ~MetricsServer();
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;

  const std::string& url() const { return url_; }

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
  std::string url_;
};

}  // namespace headrace
