// Watches one rank's loader: its statistics, its run log and its Prometheus endpoint.
#pragma once

#include <thread>

#include "loader/counts.h"
#include "loader/feed.h"
#include "loader/run_log.h"
#include "net/metrics_server.h"

namespace headrace {

// The loader's thread calls it, and waits for the threads that write the log and answer scrapes
// only while they read the counts.
class Monitor {
 public:
  // Keeps a reference to `recipe`.
  Monitor(const OpenRecipe& recipe, const LoaderOptions& options);
  ~Monitor();
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  // The loader has a new run, or another step of its run.
  void follow(const Run& run, uint64_t step);
  void move_to(uint64_t step);
  // Its threads start, and stop.
  void start();
  void pause();
  // Until the next start.
  void release_port() { server_.reset(); }

  void add_wait(Duration wait);
  void add(const Batch& batch);
  void add_error(uint64_t step, const std::exception& problem);

  Json stats();
  // Empty if none is served.
  std::string metrics_url() const { return server_ ? server_->url() : ""; }

 private:
  struct Followed {
    Run run;
    std::vector<std::shared_ptr<const Source>> sources;
    std::mutex mutex;
    std::unique_ptr<Plan> plan;  // For the epochs.
  };

  // Before a run's first batch, the epochs may take long to count.
  Json stats(bool insists_on_epochs);
  static void add_epochs(Followed& followed, uint64_t step, Json& sources);
  void serve();
  void write_stats(const std::stop_token& stop);

  const OpenRecipe& recipe_;
  LoaderOptions options_;

  std::mutex mutex_;
  Counts counts_;
  std::shared_ptr<Followed> followed_;
  uint64_t step_ = 0;
  bool has_had_batch_ = false;  // Of this run.

  bool has_logged_run_ = false;
  std::optional<RunLog> log_;
  std::jthread log_thread_;
  std::optional<MetricsServer> server_;
};

}  // namespace headrace
