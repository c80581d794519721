// One process's use of a volume. All its changes pass through here, where those that arrive
// together share a transaction.
//
// The session has a row in each range, which every transaction counts up. That settles a commit
// whose outcome is unknown, shows commits that a crash of the database has undone, and shuts out a
// session that garbage collection has taken for dead.
#pragma once

#include <deque>
#include <exception>

#include "base/ticker.h"
#include "volume/edit.h"
#include "volume/enrolment.h"

namespace headrace::volume {

// It may be called many times, and only the last call counts. It must not wait for the session.
using Operation = std::function<void(Edit&)>;

struct Job {
  Needs needs;
  Operation operation;
  bool is_durable = false;
  std::exception_ptr failure;
};

struct SessionOptions {
  // kVisible commits become durable with the next heartbeat.
  db::Durability durability = db::Durability::kVisible;
  // How long it may be silent before others take its locks.
  Duration lease = std::chrono::seconds(30);
};

// Thread-safe. It writes nothing until it has something to change or has held a pin for a moment.
class Session {
 public:
  // `guard` is called before changes, and may throw.
  Session(const Tables& tables, SessionOptions options, std::function<void()> guard);
  // Makes its commits durable, and gives up its locks and pins.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  Enrolment& enrolment() { return enrolment_; }
  QuotaBook& quotas() { return quotas_; }

  // Returns once it is committed. A database that is down is waited for, up to kPatience.
  void run(Needs needs, Operation operation, bool is_durable = false);
  // In order, and in as few transactions as they fit. Each gets its own `failure`.
  void run_all(std::span<Job> jobs);

  // For one that builds on the inode's earlier commits, or vouches for them. If any has been lost
  // it is refused with EIO, once. A durable commit makes all those before it durable.
  void run_on_file(Id inode, const Operation& operation, bool is_durable);

  // Garbage collection leaves a removed inode alone until the result is dropped, which may outlive
  // the session.
  std::shared_ptr<void> pin(Id inode);
  // The next heartbeat comes at once.
  void hurry() { heartbeat_.wake(); }

 private:
  struct Waiter {
    std::condition_variable called;
    size_t pending = 0;
    bool leads = false;
    Clock::time_point since = Clock::now();
  };
  struct Queued {
    Job* job;
    Waiter* waiter;
  };
  struct Batch;
  // What a transaction has done, if it has committed.
  struct Commit {
    const Batch* batch = nullptr;
    std::map<size_t, int64_t> numbers;  // By range.
    std::set<Id> changed;
    Charges charges;
    bool is_durable = false;
  };
  struct Pins;

  void submit(std::span<Job> jobs);
  std::vector<Queued> next_batch();
  void lead(const std::vector<Queued>& queued, const Waiter& own);
  void carry_out(Batch& batch);
  static bool recover(Batch& batch, const Error& error);
  void attempt(Batch& batch);
  static void perform(Batch& batch, Edit& edit);
  int64_t count_commit(const RangeRows& rows, const Batch& batch, bool is_durable);
  void accept();
  void note_loss();

  Duration beat();
  void write_pins(Scope& scope, Id session, const std::set<Id>& pins, bool are_all_new) const;

  const Tables& tables_;
  SessionOptions options_;
  std::function<void()> guard_;
  Enrolment enrolment_;
  QuotaBook quotas_;
  std::shared_ptr<Pins> pins_;

  std::mutex mutex_;
  std::deque<Queued> queue_;
  bool has_leader_ = false;

  // The leader's.
  Id counted_session_ = 0;
  std::vector<int64_t> commits_;
  std::optional<Commit> in_doubt_;
  std::set<Id> unsynced_;
  std::set<Id> damaged_;
  std::atomic<bool> has_unsynced_{false};
  std::atomic<uint64_t> losses_{0};

  // The heartbeat's.
  std::set<Id> written_pins_;
  uint64_t pins_known_at_ = kNever;  // The count of losses.
  bool has_rested_ = false;
  Ticker heartbeat_;
};

}  // namespace headrace::volume
