// Batches, and what becomes of their commits.
#include "volume/session.h"

#include <algorithm>
#include <bit>

#include "base/settings.h"

namespace headrace::volume {
namespace {

constexpr size_t kMostJobs = 1024;
// PostgreSQL has room for about 64 for each connection that it allows, in one table for all.
constexpr size_t kMostLocks = 128;
// Each means that another session has made progress.
constexpr unsigned kMostRaces = 1000;

struct HasCommitted : std::exception {
  explicit HasCommitted(size_t decider) : server(decider) {}

  size_t server;
};
struct HasExpired : std::exception {};
struct MustStartAgain : std::exception {};
struct IsNewTo : std::exception {
  explicit IsNewTo(size_t number) : server(number) {}

  size_t server;
};

}  // namespace

struct Session::Batch {
  std::vector<Job*> jobs;
  Clock::time_point since;
  bool may_be_interrupted = false;
  db::Servers servers = 0;
  bool is_local = false;
  std::optional<size_t> new_server;
  std::vector<EditLock> more_locks;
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

db::Servers Session::servers_of(const Needs& needs) const {
  db::Servers servers = 0;
  for (const auto* ids : {&needs.shared, &needs.taken}) {
    for (const Id id : *ids) servers |= db::only(tables_.range_of(id).server);
  }
  return tables_.map().federation ? servers : db::only(0);
}

// Whoever finds no leader commits for all who wait, and then hands on.
void Session::submit(std::span<Job> jobs, std::optional<size_t> local_to) {
  Waiter self{.pending = jobs.size()};
  std::vector<Queued> own;
  own.reserve(jobs.size());
  for (Job& job : jobs) {
    own.push_back({&job, &self, local_to ? db::only(*local_to) : servers_of(job.needs),
                   local_to.has_value()});
  }
  std::unique_lock lock(mutex_);
  queue_.insert(queue_.end(), own.begin(), own.end());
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

// Jobs of different servers do not share a transaction, which would need two phases.
std::vector<Session::Queued> Session::next_batch() {
  const Queued first = queue_.front();
  std::vector<Queued> batch;
  std::vector<Queued> passed;
  std::set<const Waiter*> held_back;
  std::set<Id> shared;
  size_t others = 0;
  while (!queue_.empty() && batch.size() < (first.is_local ? 1 : kMostJobs) &&
         passed.size() < kMostJobs &&
         (tables_.database().is_sqlite() || shared.size() + others < kMostLocks)) {
    const Queued next = queue_.front();
    queue_.pop_front();
    if (next.servers != first.servers || next.is_local != first.is_local ||
        held_back.contains(next.waiter)) {
      held_back.insert(passed.emplace_back(next).waiter);
      continue;
    }
    const Needs& needs = batch.emplace_back(next).job->needs;
    shared.insert(needs.shared.begin(), needs.shared.end());
    others += needs.taken.size() + (2 * needs.taken_names.size());
  }
  queue_.insert(queue_.begin(), passed.begin(), passed.end());
  return batch;
}

// NOLINTNEXTLINE(misc-no-recursion): one level deep.
void Session::lead(const std::vector<Queued>& queued, const Waiter& own) {
  Batch batch{.since = queued.front().waiter->since,
              .may_be_interrupted = true,
              .servers = queued.front().servers,
              .is_local = queued.front().is_local};
  for (const Queued& one : queued) {
    batch.jobs.push_back(one.job);
    batch.may_be_interrupted = batch.may_be_interrupted && one.waiter == &own;
  }
  try {
    sync_elsewhere(batch);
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
}

// A durable commit makes those before it durable only on its own servers.
void Session::sync_elsewhere(const Batch& batch) {
  if (batch.is_local || std::ranges::none_of(batch.jobs, &Job::is_durable)) return;
  for (db::Servers left = unsynced_servers_ & ~batch.servers; left != 0; left &= left - 1) {
    Job job{{}, [](Edit&) {}, true};
    Batch sync{{&job}, batch.since, batch.may_be_interrupted, db::only(std::countr_zero(left))};
    carry_out(sync);
  }
}

// A primary shows a commit before its standby has it. One more that returns vouches for both.
// NOLINTNEXTLINE(misc-no-recursion): once for each commit whose answer is lost.
void Session::confirm(const Batch& batch, size_t server) {
  const uint64_t losses = losses_;
  Job job{{}, [](Edit&) {}, true};
  Batch sync{{&job}, batch.since, batch.may_be_interrupted, db::only(server), batch.is_local};
  carry_out(sync);
  if (losses_ != losses) throw Refusal(EIO, tables_.name());
}

// NOLINTNEXTLINE(misc-no-recursion): see `confirm`.
void Session::carry_out(Batch& batch) {
  const auto disown = [this](Batch*) {
    if (in_doubt_) in_doubt_->batch = nullptr;
  };
  const std::unique_ptr<Batch, decltype(disown)> at_the_end(&batch, disown);
  std::optional<Interruptible> for_others;
  if (!batch.may_be_interrupted) for_others.emplace([] {});
  while (!batch.jobs.empty()) {
    try {
      attempt(batch);
      return;
    } catch (const HasCommitted& found) {
      confirm(batch, found.server);
      return;
    } catch (const MustStartAgain&) {
      continue;
    } catch (const IsNewTo& unknown) {
      batch.new_server = unknown.server;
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
  if (!may_pass(error) || batch.is_local || since(batch.since) > kPatience) return false;
  sleep_interruptibly(batch.pause);
  batch.pause = std::min<Duration>(2 * batch.pause, std::chrono::milliseconds(500));
  return true;
}

void Session::attempt(Batch& batch) {
  if (const Id session = enrolment_.session(); session != counted_session_) {
    if (counted_session_ != 0) note_loss(~db::Servers{0});
    counted_session_ = session;
    commits_.clear();
    in_doubt_.reset();
  }
  if (const auto server = std::exchange(batch.new_server, {})) {
    if (!enrolment_.extend(counted_session_, *server)) throw HasExpired();
  }
  std::vector<const Needs*> needs;
  bool is_durable = options_.durability == db::Durability::kDurable;
  for (const Job* job : batch.jobs) {
    needs.push_back(&job->needs);
    is_durable = is_durable || job->is_durable;
  }
  const auto work = [&](Scope& scope) {
    Edit edit(scope, counted_session_, quotas_);
    edit.lock(needs, batch.more_locks);
    Commit commit{.batch = &batch, .is_durable = is_durable};
    const db::Servers doubted = in_doubt_ ? db::only(in_doubt_->numbers.begin()->first) : 0;
    count_commit(scope, batch.servers | doubted, commit);
    edit.fetch(needs);
    perform(batch, edit);
    edit.finish();
    count_commit(scope, scope.bound(), commit);
    if (commit.numbers.empty()) return;
    commit.is_durable = is_durable || commit.numbers.size() > 1;
    for (const Id id : edit.changed()) {
      std::set<Id>& ids = commit.changed[tables_.range_of(id).server];
      ids.insert(ids.end(), id);
    }
    commit.charges = edit.charges();
    in_doubt_ = std::move(commit);
  };
  tables_.transact({}, work, is_durable ? db::Durability::kDurable : db::Durability::kVisible);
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

void Session::count_commit(const Scope& scope, db::Servers servers, Commit& commit) {
  for (; servers != 0; servers &= servers - 1) {
    const size_t server = std::countr_zero(servers);
    if (commit.numbers.contains(server)) continue;
    if ((enrolment_.servers() & db::only(server)) == 0) throw IsNewTo(server);
    commit.numbers[server] = count_commit(scope.home_of(server), *commit.batch, commit.is_durable);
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
  const size_t server = rows.range().server;
  if (in_doubt_ && in_doubt_->numbers.contains(server)) {
    const bool is_own = in_doubt_->batch == &batch;
    if (in_doubt_->numbers[server] != before) {
      in_doubt_.reset();
    } else if (accept(); is_own) {
      throw HasCommitted(server);
    }
  }
  if (std::exchange(commits_[server], before) > before) {
    warn(fmt::format("{}: a crash of {} has undone changes that were not yet synced",
                     tables_.name(), tables_.map().servers[server].database->name()));
    note_loss(db::only(server));
  }
  return before + 1;
}

void Session::accept() {
  if (!in_doubt_) return;
  for (const auto& [server, number] : in_doubt_->numbers) {
    commits_[server] = number;
    std::set<Id>& unsynced = unsynced_[server];
    unsynced.merge(in_doubt_->changed[server]);
    if (in_doubt_->is_durable) unsynced.clear();
    const db::Servers others = unsynced_servers_ & ~db::only(server);
    unsynced_servers_ = unsynced.empty() ? others : others | db::only(server);
  }
  quotas_.add(in_doubt_->charges);
  in_doubt_.reset();
}

void Session::note_loss(db::Servers servers) {
  for (auto& [server, ids] : unsynced_) {
    if ((servers & db::only(server)) == 0) continue;
    damaged_.merge(ids);
    ids.clear();
  }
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
