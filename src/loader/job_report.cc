#include "loader/job_report.h"

#include <nlohmann/json.hpp>

#include "base/host_name.h"

namespace headrace {
namespace {

// Rates are of this last stretch, so that a month's run shows what is wrong now.
constexpr Duration kRecent = std::chrono::seconds(30);

}  // namespace

JobReport::JobReport(std::shared_ptr<cluster::Client> client, std::string recipe, uint32_t ranks,
                     uint64_t first_step)
    : client_(std::move(client)),
      recipe_(std::move(recipe)),
      ranks_(ranks),
      next_step_(first_step) {}

void JobReport::note_taken(uint64_t step) {
  next_step_.store(step + 1, std::memory_order_relaxed);
  has_had_batch_.store(true, std::memory_order_release);
}

void JobReport::note_wait(Duration wait) {
  if (has_had_batch_.load(std::memory_order_relaxed))
    stalled_.fetch_add(wait.count(), std::memory_order_relaxed);
}

void JobReport::renew(const std::string& id, std::optional<RunPace> pace) {
  Json body = {{"job", describe()}};
  if (pace) body.update({{"step", pace->step}, {"steps_per_second", pace->steps_per_second}});
  client_->ask("POST", fmt::format("/v1/intents/{}/renew", percent_encode(id)), dump_json(body));
}

Json JobReport::describe() {
  const bool has_had_batch = has_had_batch_;
  const Reading now{Clock::now(), next_step_, Duration(stalled_)};
  Json job = {{"recipe", recipe_},
              {"host", host_name()},
              {"ranks", ranks_},
              {"step", now.step},
              {"stall_seconds", seconds_of(now.stalled)}};
  if (!has_had_batch) return job;
  while (recent_.size() > 1 && now.at - recent_[1].at >= kRecent) recent_.pop_front();
  if (!recent_.empty() && now.at > recent_.front().at) {
    const Reading& then = recent_.front();
    const double seconds = std::chrono::duration<double>(now.at - then.at).count();
    job["steps_per_second"] = static_cast<double>(now.step - then.step) / seconds;
    job["stall_ratio"] = seconds_of(now.stalled - then.stalled) / seconds;
  }
  recent_.push_back(now);
  return job;
}

}  // namespace headrace
