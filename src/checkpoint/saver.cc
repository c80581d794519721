#include "checkpoint/saver.h"

#include "base/background.h"
#include "base/ordering.h"
#include "base/process.h"
#include "base/settings.h"

namespace headrace::checkpoint {
namespace {

uint64_t ranks_on_host() {
  const auto ranks = number_in(environment("LOCAL_WORLD_SIZE").value_or(""), "", "");
  return std::max<uint64_t>(ranks.value_or(1), 1);
}

}  // namespace

uint64_t default_staging_bytes() {
  return std::max(available_memory_bytes() / 4 / ranks_on_host(), 64 * kMiB);
}

unsigned default_staging_threads() {
  return static_cast<unsigned>(std::clamp<uint64_t>(available_cores() / ranks_on_host(), 1, 8));
}

bool Saving::is_done() const {
  const std::lock_guard lock(mutex_);
  return duration_.has_value();
}

bool Saving::is_durable() const {
  const std::lock_guard lock(mutex_);
  return duration_ && !failure_;
}

Duration Saving::duration() const {
  const std::lock_guard lock(mutex_);
  return duration_.value_or(since(start_));
}

bool Saving::wait_for(Duration most) {
  const auto start = Clock::now();
  std::unique_lock lock(mutex_);
  wait_interruptibly(changed_, lock, [&] { return duration_ || since(start) >= most; });
  if (!failure_) return duration_.has_value();
  is_reported_ = true;
  std::rethrow_exception(failure_);
}

void Saving::wait_quietly() {
  std::unique_lock lock(mutex_);
  wait_interruptibly(changed_, lock, [this] { return duration_.has_value(); });
}

void Saving::wait() { wait_for(Duration::max()); }

void Saving::wait_until_written() {
  try {
    writing_->wait();
  } catch (const Error&) {
    wait();
    throw;
  }
}

Saver::Saver(const Place& place, const SaverOptions& options)
    : place_(place.direct()),
      options_(options),
      stager_(options.memory_bytes, place_.is_remote() && !options.local),
      committer_(place_, options.commit) {
  if (options.world_size == 0 || options.world_size > kMostRanks ||
      options.rank >= options.world_size) {
    throw Error(Code::kUsage, "there is no rank {} of {}", options.rank, options.world_size);
  }
  if (options.local && options.local->is_remote()) {
    throw Error(Code::kUsage, "local must be a folder on this host, not {}", options.local->key);
  }
  if (options.local) options_.local = options.local->direct();
  if (options.evaluation) hints_.emplace(place, *options.evaluation);
  if (options.rank > 0) hints_.reset();
}

Receipt Saver::head_of(const Attempt& attempt) const {
  return {.id = attempt.name(),
          .rank = options_.rank,
          .world_size = options_.world_size,
          .saved_ms = now_ms()};
}

std::shared_ptr<Saving> Saver::prepare(const Attempt& attempt, Snapshot snapshot,
                                       std::span<const Share> shares, bool is_leader) const {
  auto saving = std::make_shared<Saving>();
  saving->attempt_ = attempt;
  check(snapshot);
  Writing::Job job{.folder = place_ / attempt.name(),
                   .id = attempt.name(),
                   .shards = plan_shards(snapshot, shares, options_.rank)};
  if (hints_) hints_->check_keys(attempt, snapshot.entries);
  if (const auto& evaluation = options_.evaluation) {  // They leave while the rest is written.
    job.shards = with_first(std::move(job.shards), [&](const ShardPlan& plan) {
      return evaluation->has_group(plan.group);
    });
  }
  for (const ShardPlan& plan : job.shards) saving->bytes_ += plan.bytes();
  if (options_.local) {
    saving->spool_ =
        std::make_shared<Spool>(spools_of(*options_.local, place_), attempt, options_.rank);
    job.folder = saving->spool_->folder();
    job.first = [spool = saving->spool_] { spool->claim(); };
  } else if (is_leader) {
    job.first = [place = place_, id = job.id, term = options_.commit.lease,
                 results = saving->results_] {
      results->lease = std::make_unique<Lease>(place, id, Use::kWrite, term);
    };
  }
  const auto kept = std::make_shared<Snapshot>(std::move(snapshot));
  job.beside = [kept, head = head_of(attempt), results = saving->results_,
                is_declared = !is_leader || options_.local](const Writing::Job& it) {
    if (!kept->own.empty()) {
      (it.folder / own_name(head.rank)).write(encode_own(head.id, head.rank, kept->own));
    }
    results->receipt = encode_receipt(head, *kept, it.shards);
    if (is_declared) {
      results->receipt += encode_declaration(*kept);
    } else {
      results->declaration = {std::move(kept->entries), std::move(kept->configs)};
    }
  };
  if (saving->spool_) {
    job.last = [spool = saving->spool_, results = saving->results_] {
      spool->land(results->receipt);
    };
  }
  saving->writing_ = std::make_shared<Writing>(std::move(job));
  return saving;
}

void Saver::conclude(Saving& saving, std::optional<Error> failure) {
  const Attempt& attempt = saving.attempt_;
  std::exception_ptr own_failure = failure ? std::make_exception_ptr(*failure) : nullptr;
  const auto unless_failed = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (...) {
      if (!own_failure) own_failure = std::current_exception();
    }
  };
  if (saving.writing_) unless_failed([&] { saving.writing_->wait(); });
  if (saving.results_->lease) {
    committer_.begin(std::move(saving.results_->lease));
  } else if (options_.rank == 0 && own_failure) {
    try_briefly([&] { committer_.begin(attempt); });
  } else if (options_.rank == 0) {
    unless_failed([&] { committer_.begin(attempt); });
  }
  if (saving.spool_ && !saving.is_written()) {
    try_briefly([&] { saving.spool_->remove(); });
  } else if (saving.spool_) {
    // Only the newest save that failed is kept for the next start.
    while (spools_.size() > 1) {
      try_briefly([&] { spools_.front()->remove(); });
      spools_.erase(spools_.begin());
    }
    spools_.push_back(saving.spool_);
    if (!own_failure) unless_failed([&] { saving.spool_->drain(place_, false); });
  }
  if (own_failure) {
    Receipt head = head_of(attempt);
    head.failure = as_error(own_failure);
    unless_failed([&] { committer_.settle(attempt, encode_receipt(head, {}, {})); });
    std::rethrow_exception(own_failure);
  }
  committer_.settle(attempt, saving.results_->receipt, std::move(saving.results_->declaration));
  for (const auto& spool : std::exchange(spools_, {})) try_briefly([&] { spool->remove(); });
}

void Saver::enqueue(const std::shared_ptr<Saving>& saving, std::optional<Error> refusal) {
  savings_.push_back(saving);
  concluder_.post(0, [this, saving, refusal = std::move(refusal)] {
    run_in_background();
    std::exception_ptr failure;
    try {
      conclude(*saving, refusal);
    } catch (...) {
      failure = std::make_exception_ptr(as_error(std::current_exception()));
    }
    if (hints_) hints_->end(saving->attempt_, !failure);
    const std::lock_guard lock(saving->mutex_);
    saving->failure_ = failure;
    saving->duration_ = since(saving->start_);
    saving->changed_.notify_all();
  });
}

void Saver::refuse(const Attempt& attempt, const Error& why) {
  if (options_.world_size == 1) return;
  const auto saving = std::make_shared<Saving>();
  saving->attempt_ = attempt;
  saving->is_reported_ = true;
  enqueue(saving, why);
}

std::shared_ptr<Saving> Saver::save(const Attempt& attempt, Snapshot snapshot,
                                    std::span<const Share> shares, const Source& source,
                                    const GpuSource* gpu) {
  std::shared_ptr<Saving> saving;
  try {
    if (savings_.size() >= kMostUnderWay) savings_[savings_.size() - kMostUnderWay]->wait_quietly();
    saving = prepare(attempt, std::move(snapshot), shares, options_.rank == 0);
  } catch (...) {
    refuse(attempt, as_error(std::current_exception()));
    throw;
  }
  if (hints_) hints_->begin(attempt);
  enqueue(saving, std::nullopt);
  try {
    stager_.stage(saving->writing_, source, gpu);
  } catch (...) {
    saving->is_reported_ = true;
    throw;
  }
  return saving;
}

std::string Saver::write(const Attempt& attempt, Snapshot snapshot, const Source& source,
                         const GpuSource* gpu) {
  const auto saving = prepare(attempt, std::move(snapshot), {}, false);
  stager_.stage(saving->writing_, source, gpu);
  saving->writing_->wait();
  return saving->results_->receipt;
}

std::vector<std::span<char>> Saver::reserve(const Snapshot& snapshot, std::span<const Share> shares,
                                            unsigned threads) {
  check(snapshot);
  return stager_.memory().reserve(
      stager_.segments_for(plan_shards(snapshot, shares, options_.rank)), threads);
}

void Saver::report(size_t spared) {
  while (savings_.size() > spared && savings_.front()->is_done()) {
    const std::shared_ptr<Saving> saving = std::move(savings_.front());
    savings_.pop_front();
    if (saving->is_reported_ || saving->is_durable()) continue;
    const Error error = as_error(saving->failure_);
    throw Error(error.code(), "the save of step {} failed: {}", saving->attempt_.step, error.what())
        .with_hint(error.hint());
  }
}

void Saver::finish() {
  if (!savings_.empty()) savings_.back()->wait_quietly();
}

bool Saver::is_idle() {
  return std::ranges::all_of(savings_, [](const std::shared_ptr<Saving>& saving) {
    return saving->is_done() && (saving->is_reported_ || saving->is_durable());
  });
}

}  // namespace headrace::checkpoint
