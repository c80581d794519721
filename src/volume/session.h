// One process's use of a volume. All its changes pass through here, where those that arrive
// together share a transaction.
//
// The session has a row on each server that it uses, which its transactions there count up. That
// settles a commit whose outcome is unknown, shows commits that a crash of the database has undone,
// and shuts out a session that garbage collection has taken for dead.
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
  // From one heartbeat to the next, or a quarter of the lease if that is less.
  Duration beat = std::chrono::seconds(2);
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
    db::Servers servers = 0;  // That it is known to need.
    // A heartbeat on one of several servers. It goes alone, and does not wait out an outage.
    bool is_local = false;
  };
  struct Batch;
  // What a transaction has done, if it has committed.
  struct Commit {
    const Batch* batch = nullptr;
    std::map<size_t, int64_t> numbers;  // By server.
    std::map<size_t, std::set<Id>> changed;
    Charges charges;
    bool is_durable = false;
  };
  struct Pins;
  // What the heartbeat has written on one server.
  struct WrittenPins {
    std::set<Id> ids;
    uint64_t known_at = kNever;  // The count of losses.
  };

  db::Servers servers_of(const Needs& needs) const;
  void submit(std::span<Job> jobs, std::optional<size_t> local_to = {});
  std::vector<Queued> next_batch();
  void lead(const std::vector<Queued>& queued, const Waiter& own);
  void sync_elsewhere(const Batch& batch);
  void confirm(const Batch& batch, size_t server);
  void carry_out(Batch& batch);
  static bool recover(Batch& batch, const Error& error);
  void attempt(Batch& batch);
  static void perform(Batch& batch, Edit& edit);
  void count_commit(const Scope& scope, db::Servers servers, Commit& commit);
  int64_t count_commit(const RangeRows& rows, const Batch& batch, bool is_durable);
  void accept();
  void note_loss(db::Servers servers);

  Duration beat();
  Duration pause() const;
  void beat_on_each();
  void prolong_if_late();
  // `moment` gives the beat's time, and then the pins. False if it has failed.
  bool beat_on(size_t server, const std::function<int64_t(Edit&, std::set<Id>&)>& moment);
  std::set<Id> held_on(size_t server, std::set<Id> pins) const;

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
  std::map<size_t, int64_t> commits_;  // By server, as is the next but one.
  std::optional<Commit> in_doubt_;
  std::map<size_t, std::set<Id>> unsynced_;
  std::set<Id> damaged_;
  std::atomic<db::Servers> unsynced_servers_{0};
  std::atomic<uint64_t> losses_{0};

  // The heartbeat's.
  std::map<size_t, WrittenPins> written_pins_;
  bool has_rested_ = false;
  std::atomic<Clock::time_point> beaten_at_{Clock::now()};  // On all of several servers.
  std::optional<Ticker> prolonger_;
  Ticker heartbeat_;
};

}  // namespace headrace::volume
