// Batches, and what becomes of their commits.
#include "volume/session.h"

#include <algorithm>

#include "base/settings.h"

namespace headrace::volume {
namespace {

constexpr size_t kMostJobs = 1024;
// PostgreSQL has room for about 64 for each connection that it allows, in one table for all.
constexpr size_t kMostLocks = 128;
// Each means that another session has made progress.
constexpr unsigned kMostRaces = 1000;

struct HasCommitted : std::exception {};
struct HasExpired : std::exception {};
struct MustStartAgain : std::exception {};

}  // namespace

struct Session::Batch {
  std::vector<Job*> jobs;
  Clock::time_point since;
  bool may_be_interrupted = false;
  std::vector<db::Lock> more_locks;
  unsigned races = 0;
  Duration pause = std::chrono::milliseconds(5);

  void fail(const std::exception_ptr& failure) {
    for (Job* job : jobs) job->failure = failure;
  }
};

void Session::run(Needs needs, Operation operation, bool is_durable) {
  Job job{std::move(needs), std::move(operation), is_durable};
  run_all({&job, 1});
  if (job.failure) std::rethrow_exception(job.failure);
}

void Session::run_all(std::span<Job> jobs) {
  guard_();
  submit(jobs);
}

// Whoever finds no leader commits for all who wait, and then hands on.
void Session::submit(std::span<Job> jobs) {
  Waiter self{.pending = jobs.size()};
  std::unique_lock lock(mutex_);
  for (Job& job : jobs) queue_.push_back({&job, &self});
  self.leads = !std::exchange(has_leader_, true);
  self.called.wait(lock, [&] { return self.leads || self.pending == 0; });
  if (!self.leads) return;
  while (self.pending > 0) {
    const std::vector<Queued> batch = next_batch();
    lock.unlock();
    lead(batch, self);
    lock.lock();
    for (const Queued& one : batch) {
      if (--one.waiter->pending == 0) one.waiter->called.notify_one();
    }
  }
  has_leader_ = !queue_.empty();
  if (has_leader_) {
    queue_.front().waiter->leads = true;
    queue_.front().waiter->called.notify_one();
  }
}

std::vector<Session::Queued> Session::next_batch() {
  std::vector<Queued> batch;
  std::set<Id> shared;
  size_t others = 0;
  while (!queue_.empty() && batch.size() < kMostJobs &&
         (tables_.database().is_sqlite() || shared.size() + others < kMostLocks)) {
    const Needs& needs = batch.emplace_back(queue_.front()).job->needs;
    queue_.pop_front();
    shared.insert(needs.shared.begin(), needs.shared.end());
    others += needs.taken.size() + (2 * needs.taken_names.size());
  }
  return batch;
}

// NOLINTNEXTLINE(misc-no-recursion): one level deep.
void Session::lead(const std::vector<Queued>& queued, const Waiter& own) {
  Batch batch{.since = queued.front().waiter->since, .may_be_interrupted = true};
  for (const Queued& one : queued) {
    batch.jobs.push_back(one.job);
    batch.may_be_interrupted = batch.may_be_interrupted && one.waiter == &own;
  }
  try {
    carry_out(batch);
  } catch (const Error& error) {
    // One job may have met a damaged row, which need not fail the others.
    if (error.code() != Code::kCorrupt || batch.jobs.size() == 1) {
      batch.fail(std::current_exception());
    } else {
      for (const Queued& one : queued) {
        if (std::ranges::count(batch.jobs, one.job) > 0) lead({one}, own);
      }
    }
  } catch (...) {
    batch.fail(std::current_exception());
  }
  if (in_doubt_) in_doubt_->batch = nullptr;
}

void Session::carry_out(Batch& batch) {
  std::optional<Interruptible> for_others;
  if (!batch.may_be_interrupted) for_others.emplace([] {});
  while (!batch.jobs.empty()) {
    try {
      attempt(batch);
      return;
    } catch (const HasCommitted&) {
      return;
    } catch (const MustStartAgain&) {
      continue;
    } catch (const LockIsTaken& taken) {
      batch.more_locks.push_back(taken.lock);
    } catch (const HasExpired&) {
      enrolment_.expire(counted_session_);
      if (in_doubt_ && in_doubt_->batch == &batch) throw Refusal(EIO, tables_.name());
    } catch (const Error& error) {
      if (!recover(batch, error)) throw;
    }
  }
}

bool Session::recover(Batch& batch, const Error& error) {
  if (error.code() == Code::kExists) return ++batch.races < kMostRaces;
  if (!may_pass(error) || since(batch.since) > kPatience) return false;
  sleep_interruptibly(batch.pause);
  batch.pause = std::min<Duration>(2 * batch.pause, std::chrono::milliseconds(500));
  return true;
}

void Session::attempt(Batch& batch) {
  if (const Id session = enrolment_.session(); session != counted_session_) {
    if (counted_session_ != 0) note_loss();
    counted_session_ = session;
    commits_.assign(tables_.ranges().size(), 0);
    in_doubt_.reset();
  }
  std::vector<const Needs*> needs;
  std::set<size_t> ranges;
  bool is_durable = options_.durability == db::Durability::kDurable;
  for (const Job* job : batch.jobs) {
    needs.push_back(&job->needs);
    is_durable = is_durable || job->is_durable;
    for (const auto* ids : {&job->needs.shared, &job->needs.taken}) {
      for (const Id id : *ids) ranges.insert(tables_.range_of(id).number);
    }
  }
  if (in_doubt_) ranges.insert(in_doubt_->numbers.begin()->first);
  if (ranges.empty()) ranges.insert(0);
  const auto work = [&](Scope& scope) {
    Edit edit(scope, counted_session_, quotas_);
    edit.lock(needs, batch.more_locks);
    Commit commit{.batch = &batch, .is_durable = is_durable};
    for (const size_t range : ranges)
      commit.numbers[range] = count_commit(scope.range(range), batch, is_durable);
    edit.fetch(needs);
    perform(batch, edit);
    edit.finish();
    for (const size_t range : scope.joined()) {
      if (!ranges.contains(range))
        commit.numbers[range] = count_commit(scope.range(range), batch, is_durable);
    }
    commit.changed = edit.changed();
    commit.charges = edit.charges();
    in_doubt_ = std::move(commit);
  };
  tables_.transact(ranges, work, is_durable ? db::Durability::kDurable : db::Durability::kVisible);
  accept();
}

void Session::perform(Batch& batch, Edit& edit) {
  for (Job* job : batch.jobs) {
    const uint64_t changes = edit.changes();
    job->failure = nullptr;
    try {
      job->operation(edit);
    } catch (const Refusal&) {
      job->failure = std::current_exception();
      if (edit.changes() == changes) continue;
      std::erase(batch.jobs, job);
      throw MustStartAgain();
    }
  }
}

// The update waits for a transaction in doubt to end, since that has changed the same row.
int64_t Session::count_commit(const RangeRows& rows, const Batch& batch, bool is_durable) {
  // SQLite answers every commit, and loses none while this process lives. It syncs only a change.
  if (tables_.database().is_sqlite()) {
    const bool is_alive =
        is_durable
            ? rows.execute("UPDATE @sessions SET commits = commits + 1 WHERE id = $1",
                           {counted_session_}) == 1
            : !rows.query("SELECT 1 FROM @sessions WHERE id = $1", {counted_session_}).empty();
    if (!is_alive) throw HasExpired();
    in_doubt_.reset();
    return 0;
  }
  const db::Rows counted =
      rows.query("UPDATE @sessions SET commits = commits + 1 WHERE id = $1 RETURNING commits",
                 {counted_session_});
  if (counted.empty()) throw HasExpired();
  const int64_t before = counted[0].integer(0) - 1;
  const size_t range = rows.range().number;
  if (in_doubt_ && in_doubt_->numbers.contains(range)) {
    const bool is_own = in_doubt_->batch == &batch;
    if (in_doubt_->numbers[range] != before) {
      in_doubt_.reset();
    } else if (accept(); is_own) {
      throw HasCommitted();
    }
  }
  if (std::exchange(commits_[range], before) > before) {
    warn(fmt::format("{}: a crash of {} has undone changes that were not yet synced",
                     tables_.name(), tables_.database().name()));
    note_loss();
  }
  return before + 1;
}

void Session::accept() {
  if (!in_doubt_) return;
  for (const auto& [range, number] : in_doubt_->numbers) commits_[range] = number;
  quotas_.add(in_doubt_->charges);
  unsynced_.merge(in_doubt_->changed);
  if (in_doubt_->is_durable) unsynced_.clear();
  has_unsynced_ = !unsynced_.empty();
  in_doubt_.reset();
}

void Session::note_loss() {
  damaged_.merge(unsynced_);
  unsynced_.clear();
  ++losses_;
}

void Session::run_on_file(Id inode, const Operation& operation, bool is_durable) {
  bool is_damaged = false;
  run(
      {.taken = {inode}},
      [&](Edit& edit) {
        is_damaged = damaged_.erase(inode) > 0 || is_damaged;
        if (!is_damaged) operation(edit);
      },
      is_durable);
  if (is_damaged) {
    throw Refusal(EIO, fmt::format("{}: changes to inode {} were lost in a crash of the database",
                                   tables_.name(), inode));
  }
}

}  // namespace headrace::volume
