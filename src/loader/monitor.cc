#include "loader/monitor.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/background.h"
#include "base/exit_gate.h"
#include "base/host_name.h"
#include "loader/method.h"
#include "loader/metrics.h"
#include "net/http_client.h"

namespace headrace {
namespace {

constexpr size_t kSlowestFiles = 3;
constexpr Duration kStuck = std::chrono::seconds(1);
// Lines come less often as a run goes on, so a minute and a month both plot well.
constexpr Duration kShortestInterval = std::chrono::milliseconds(250);
constexpr Duration kLongestInterval = std::chrono::minutes(5);
constexpr int kIntervalsInAge = 50;
constexpr Duration kTimeForEachByte{20};

Json reads_of(const Meter& meter) {
  const Meter::Reading reading = meter.read(kSlowestFiles);
  Json files = Json::array();
  for (const auto& [key, file] : reading.slowest_files) {
    files.push_back({{"file", key}, {"fetches", file.fetches}, {"seconds", seconds_of(file.time)}});
  }
  Json stuck;
  if (reading.stuck_for >= kStuck)
    stuck = {{"file", reading.stuck_file}, {"seconds", seconds_of(reading.stuck_for)}};
  return {{"fetches", reading.fetch_us.count()},
          {"fetch_seconds", quantiles_of(reading.fetch_us, 1e-6)},
          {"stuck", std::move(stuck)},
          {"slowest_files", std::move(files)},
          {"requests", reading.events[Meter::kRequest]},
          {"retries", reading.events[Meter::kRetry]},
          {"hedges", reading.events[Meter::kHedge]},
          {"throttled", reading.events[Meter::kThrottled]},
          {"server_errors", reading.events[Meter::kServerError]},
          {"hit_bytes", reading.events[Meter::kHitByte]},
          {"fetched_bytes", reading.events[Meter::kFetchedByte]},
          {"fallbacks", reading.events[Meter::kFallback]},
          {"failures", reading.events[Meter::kFailure]},
          {"epochs", nullptr}};
}

Json cache_json(const HostCache* cache) {
  const HttpCounters& http = http_counters();
  return {{"hit_bytes", cache != nullptr ? cache->counters().hit_bytes.load() : 0},
          {"fetched_bytes", cache != nullptr ? cache->counters().fetched_bytes.load() : 0},
          {"requests", http.requests.load()},
          {"retries", http.retries.load()},
          {"hedges", http.hedges.load()},
          {"throttled", http.throttled.load()}};
}

}  // namespace

Monitor::Monitor(const OpenRecipe& recipe, const LoaderOptions& options)
    : recipe_(recipe), options_(options) {
  follow(recipe.fresh_run(), 0);
  serve();
  if (!options.run_log.empty()) log_.emplace(options.run_log, options.rank);
}

Monitor::~Monitor() { pause(); }

void Monitor::serve() {
  if (server_ || options_.metrics_address.empty()) return;
  server_.emplace(options_.metrics_address, [this]() -> std::vector<Metric> {
    try {
      const ExitGate gate;
      return metrics_of(stats(false));
    } catch (const std::exception&) {
      return {};  // It must not pass through the server's C code.
    }
  });
}

void Monitor::follow(const Run& run, uint64_t step) {
  auto followed = std::make_shared<Followed>();
  followed->run = run;
  followed->sources = recipe_.sources_of(run);
  auto stages = std::make_shared<const std::vector<Stage>>(flatten(run));
  const std::lock_guard lock(mutex_);
  counts_.follow(run, std::move(stages));
  followed_ = std::move(followed);
  step_ = step;
  has_had_batch_ = has_logged_run_ = false;
}

void Monitor::move_to(uint64_t step) {
  const std::lock_guard lock(mutex_);
  step_ = step;
}

void Monitor::start() {
  serve();
  if (!log_) return;
  Json record = {{"step", followed_->run.first_unskipped(step_)}};
  if (std::exchange(has_logged_run_, true)) {
    log_->write("resume", std::move(record));
  } else {
    record.update({{"format", kRunLogFormat},
                   {"version", kRunLogVersion},
                   {"rank", options_.rank},
                   {"world_size", options_.world_size},
                   {"context_rank", options_.context.rank},
                   {"context_size", options_.context.size},
                   {"labels", options_.shifted_labels ? "shifted" : "unshifted"},
                   {"memory_bytes", options_.memory_bytes},
                   {"host", host_name()},
                   {"process", ::getpid()},
                   {"method", method_of(recipe_, followed_->run)}});
    if (const auto& cache = recipe_.cache()) {
      record["cache"] = {{"dir", cache->options().dir},
                         {"capacity_bytes", cache->usage().capacity_bytes}};
    }
    for (const auto& source : followed_->sources) {
      if (!recipe_.recipe().paths.contains(source->name())) continue;
      const Place* const remote = source->remote();
      Json& entry = record["sources"][source->name()];
      entry["store"] = remote != nullptr ? Json(remote->store->server()) : Json();
      entry["shards"] = source->is_media() ? 1 : source->dataset()->manifest().shards.size();
      entry["token_bytes"] =
          divide_up(source->stored_bytes(), followed_->run.sources.at(source->name()).tokens);
    }
    log_->write_start(std::move(record));
  }
  log_thread_ = std::jthread([this](const std::stop_token& stop) { write_stats(stop); });
}

void Monitor::pause() {
  log_thread_ = {};
  const std::lock_guard lock(mutex_);
  counts_.pause();
}

// Its last line is written as it stops.
void Monitor::write_stats(const std::stop_token& stop) {
  run_in_background();
  const Interruptible until_stopped(stop);
  const auto began = Clock::now();
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  for (Duration interval = kShortestInterval; log_;) {
    const bool is_last =
        never.wait_for(lock, stop, interval, [&stop] { return stop.stop_requested(); });
    try {
      const ExitGate gate;
      const auto bytes = static_cast<int64_t>(log_->write("stats", stats(false)));
      interval = std::clamp(std::max(since(began) / kIntervalsInAge, bytes * kTimeForEachByte),
                            kShortestInterval, kLongestInterval);
    } catch (const std::exception&) {
      return;  // The process is exiting, or out of memory.
    }
    if (is_last) return;
  }
}

void Monitor::add_wait(Duration wait) {
  const std::lock_guard lock(mutex_);
  counts_.add_wait(wait);
}

void Monitor::add(const Batch& batch) {
  for (const Damage& damage : batch.damage) {
    if (!log_) break;
    log_->write("damage", {{"step", batch.step},
                           {"row", damage.row},
                           {"source", (*batch.source_names)[damage.source]},
                           {"document", damage.document ? Json(*damage.document) : Json()},
                           {"undecodable", damage.is_undecodable},
                           {"replacement", damage.replacement ? Json(*damage.replacement) : Json()},
                           {"problem", damage.problem}});
  }
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  counts_.add(batch, now);
  step_ = batch.step + 1;
  has_had_batch_ = true;
}

void Monitor::add_error(uint64_t step, const std::exception& problem) {
  if (!log_) return;
  const auto* const known = dynamic_cast<const Error*>(&problem);
  log_->write("error", {{"step", step},
                        {"problem", problem.what()},
                        {"is_damage", known != nullptr && known->code() == Code::kCorrupt}});
}

void Monitor::add_epochs(Followed& followed, uint64_t step, Json& sources) {
  const std::lock_guard lock(followed.mutex);
  if (!followed.plan) followed.plan = make_plan(followed.run, followed.sources);
  for (uint32_t number = 0; number < followed.sources.size(); ++number) {
    try {
      sources[followed.sources[number]->name()]["epochs"] =
          followed.plan->epochs_before(number, step);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they stay null; a batch says why.
    }
  }
}

Json Monitor::stats() { return stats(true); }

Json Monitor::stats(bool insists_on_epochs) {
  std::unique_lock lock(mutex_);
  Json result = counts_.as_json();
  const std::shared_ptr<Followed> followed = followed_;
  const uint64_t step = step_;
  const bool has_epochs = insists_on_epochs || has_had_batch_;
  lock.unlock();
  result["step"] = followed->run.first_unskipped(step);
  result["rank"] = options_.rank;
  result["cache"] = cache_json(recipe_.cache().get());
  for (const auto& source : followed->sources)
    result["sources"][source->name()].update(reads_of(source->meter()));
  if (has_epochs) add_epochs(*followed, step, result["sources"]);
  return result;
}

}  // namespace headrace
