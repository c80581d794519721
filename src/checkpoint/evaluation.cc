#include "checkpoint/evaluation.h"

#include <algorithm>
#include <future>

#include "base/settings.h"

namespace headrace::checkpoint {
namespace {

constexpr Duration kLongestWait = std::chrono::seconds(3);

}  // namespace

bool Evaluation::has_group(std::string_view group) const {
  return std::ranges::any_of(keys,
                             [group](const std::string& key) { return group_of(key) == group; });
}

std::vector<std::string> name_starts_of(const std::vector<std::string>& keys) {
  std::vector<std::string> starts;
  starts.reserve(keys.size());
  for (const std::string& key : keys) starts.push_back(group_of(key) + "-");
  return starts;
}

EvaluationHints::EvaluationHints(Place place, Evaluation evaluation)
    : place_(std::move(place)), evaluation_(std::move(evaluation)) {
  if (!place_.store->direct()) {
    throw Error(Code::kUsage, "evaluation needs a cluster to copy the checkpoints")
        .with_hint("set HEADRACE_CLUSTER, or pass cluster=");
  }
  evaluation_.intent.kind = Intent::Kind::kCheckpoint;
  evaluation_.intent.include = name_starts_of(evaluation_.keys);
}

void EvaluationHints::send(const Attempt& attempt, bool warns) {
  if (sent_.contains(attempt.name())) return;
  try {
    const auto sink = place_.store->intents(place_.key);
    if (!sink) throw Error(Code::kIo, "{}: no node reads it", place_.key);
    Intent intent = evaluation_.intent;
    intent.id = attempt.name();
    intent.place = (place_ / attempt.name()).typed();
    sent_[attempt.name()] = sink->submit(intent);
  } catch (const std::exception& problem) {
    if (warns)
      warn(fmt::format("step {} is not sent to evaluation: {}", attempt.step, problem.what()));
  }
}

bool EvaluationHints::cancel(const std::string& id) const {
  try {
    if (const auto sink = place_.store->intents(place_.key)) sink->cancel(id);
  } catch (const Error& problem) {
    return problem.code() != Code::kIo;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its lease will run out.
  }
  return true;
}

// One that is forgotten would fill the caches, and a volume's first pool, for its whole lease.
void EvaluationHints::keep_only(size_t count) {
  while (kept_.size() > count && cancel(kept_.front())) kept_.pop_front();
}

// Or each run that was killed would leave its own, until the tenant may have no more files.
void EvaluationHints::adopt_earlier() {
  if (has_adopted_ || !evaluation_.intent.destination.empty()) return;
  try {
    const auto sink = place_.store->intents(place_.key);
    if (!sink) return;
    const std::vector<std::string> live = sink->cached_saves(place_.typed());
    kept_.assign(live.begin(), live.end());
    has_adopted_ = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next save tries again.
  }
}

void EvaluationHints::check_keys(const Attempt& attempt, const std::vector<Entry>& entries) const {
  for (const std::string& key : evaluation_.keys) {
    const auto is_under = [&key](const Entry& entry) {
      return entry.name == key || entry.name.starts_with(key + ".");
    };
    if (evaluation_.has_step(attempt.step) && std::ranges::none_of(entries, is_under))
      warn(fmt::format("step {} has nothing under '{}' for evaluation", attempt.step, key));
  }
}

void EvaluationHints::begin(const Attempt& attempt) {
  if (!evaluation_.has_step(attempt.step)) return;
  worker_.post(0, [this, attempt] {
    adopt_earlier();
    // The oldest makes room first. A durable copy ends by itself.
    keep_only(evaluation_.keep - 1);
    send(attempt, false);
  });
}

void EvaluationHints::end(const Attempt& attempt, bool is_committed) {
  if (!evaluation_.has_step(attempt.step)) return;
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  worker_.post(0, [this, attempt, is_committed, done] {
    if (is_committed) send(attempt, true);
    if (const auto sent = sent_.extract(attempt.name()); sent && !is_committed) {
      cancel(sent.mapped());
    } else if (sent && evaluation_.intent.destination.empty()) {
      kept_.push_back(sent.mapped());
      keep_only(evaluation_.keep);
    }
    done->set_value();
  });
  finished.wait_for(kLongestWait);
}

}  // namespace headrace::checkpoint
