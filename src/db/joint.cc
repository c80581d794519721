#include "db/joint.h"

#include <bit>

#include "base/process.h"
#include "base/random.h"
#include "db/connection.h"
#include "db/turns.h"

namespace headrace::db {
namespace {

// Well within the time that a server lets a transaction idle.
constexpr Duration kLongestIdle = std::chrono::seconds(2);
constexpr Duration kClockLasts = std::chrono::seconds(10);

constexpr std::string_view kSyncAfterAll =
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'";

bool changes(std::string_view statement) {
  return !statement.starts_with("SELECT") || statement.find(" FOR ") != std::string_view::npos;
}

}  // namespace

template <typename Step>
auto Joint::guarded(size_t server, const Step& step) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    return step(reserve(server));
  } catch (const Conflict&) {
    has_met_conflict_ = true;
    failure_ = std::current_exception();
    throw;
  } catch (const Blocked&) {
    blocked_on_ = server;
    failure_ = std::current_exception();
    throw;
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

template <typename Step>
auto Joint::turn_to(size_t server, bool binds, const Step& step) {
  if (last_ && last_ != server) {
    guarded(*last_, [](Branch& branch) { branch.send(); });
    // What it has read or locked there may be of a transaction that is only prepared here.
    if (server != 0 && access_ != Access::kRead)
      guarded(server,
              [&](Branch& branch) { branch.await_prepared(federation_.prefix_of(server)); });
  }
  last_ = server;
  for (auto& [other, one] : joined_) {
    if (other != server && since(one.used_at) < kLongestIdle) continue;
    if (other != server) guarded(other, [](Branch& branch) { branch.query("SELECT 1"); });
    one.used_at = Clock::now();
  }
  if (binds) bound_ |= only(server);
  return guarded(server, step);
}

class Joint::Member final : public Transaction {
 public:
  Member(Joint& joint, size_t server) : joint_(joint), server_(server) {}

  Rows query(std::string_view statement, Values values) override {
    return joint_.turn_to(server_, changes(statement),
                          [&](Branch& branch) { return branch.query(statement, values); });
  }
  uint64_t execute(std::string_view statement, Values values) override {
    return joint_.turn_to(server_, changes(statement),
                          [&](Branch& branch) { return branch.execute(statement, values); });
  }
  void post(std::string_view statement, Values values) override {
    joint_.turn_to(server_, true, [&](Branch& branch) { branch.post(statement, values); });
  }
  void post_rows(std::string_view head, size_t width, Values values,
                 std::string_view tail) override {
    if (values.empty()) return;
    joint_.turn_to(server_, true,
                   [&](Branch& branch) { branch.post_rows(head, width, values, tail); });
  }
  Rows query_in(std::string_view head, Values values, Values keys) override {
    if (keys.empty()) return {};
    return joint_.turn_to(server_, changes(head),
                          [&](Branch& branch) { return branch.query_in(head, values, keys); });
  }
  void lock(std::span<const Lock> locks) override {
    if (!locks.empty()) joint_.turn_to(server_, true, [&](Branch& branch) { branch.lock(locks); });
  }
  bool try_lock(Lock lock) override {
    return joint_.turn_to(server_, true, [&](Branch& branch) { return branch.try_lock(lock); });
  }
  int64_t now_ms() override { return joint_.now_ms(); }

 private:
  Joint& joint_;
  size_t server_;
};

Joint::Joint(Federation& federation, Access access) : federation_(federation), access_(access) {}

Joint::~Joint() = default;

Transaction& Joint::on(size_t server) {
  std::unique_ptr<Member>& member = members_[server];
  if (!member) member = std::make_unique<Member>(*this, server);
  return *member;
}

Branch& Joint::reserve(size_t server) {
  if (const auto found = joined_.find(server); found != joined_.end()) return *found->second.branch;
  std::optional<Precedence> has_a_turn;
  if (!joined_.empty()) has_a_turn.emplace();
  std::unique_ptr<Branch> branch = federation_.servers_.at(server)->begin(access_);
  // Server 0 decides all that it takes part in, and so has nothing prepared.
  if (server != 0) branch->await_prepared(federation_.prefix_of(server));
  return *(joined_[server] = {std::move(branch)}).branch;
}

Servers Joint::joined() const {
  Servers all = 0;
  for (const auto& [server, one] : joined_) all |= only(server);
  return all;
}

int64_t Joint::now_ms() {
  std::unique_lock lock(federation_.mutex_);
  if (federation_.clock_ms_ == 0 || since(federation_.clock_read_at_) > kClockLasts) {
    lock.unlock();
    const int64_t now = turn_to(0, false, [](Branch& branch) { return branch.now_ms(); });
    lock.lock();
    federation_.clock_ms_ = now;
    federation_.clock_read_at_ = Clock::now();
  }
  return federation_.clock_ms_ + (since(federation_.clock_read_at_) / std::chrono::milliseconds(1));
}

void Joint::commit() {
  if (failure_) std::rethrow_exception(failure_);
  if (access_ == Access::kRead) {
    for (const auto& [server, one] : joined_) one.branch->commit();
  } else if (std::has_single_bit(bound_)) {
    const Lock gate = federation_.gate_of(std::countr_zero(bound_), true);
    turn_to(std::countr_zero(bound_), true, [&](Branch& branch) {
      branch.lock({&gate, 1});
      branch.commit();
    });
  } else if (bound_ != 0) {
    commit_in_two_phases(std::countr_zero(bound_));
  }
}

// Once one branch is prepared, none waits for a lock. So waiting for what is prepared is safe.
void Joint::commit_in_two_phases(size_t decider) {
  const auto id = static_cast<int64_t>(derive(0, random_id()) >> 1U);
  const Servers others = bound_ & ~only(decider);
  std::vector<int64_t> finished;
  {
    const std::lock_guard lock(federation_.mutex_);
    finished.swap(federation_.finished_[bound_]);
  }
  turn_to(decider, true, [&](Branch& branch) {
    const std::string table = federation_.decisions();
    const Lock gate = federation_.gate_of(decider, true);
    branch.lock({&gate, 1});
    if (access_ == Access::kWriteUnsynced) branch.post(kSyncAfterAll);
    branch.post(fmt::format("INSERT INTO {} VALUES ($1, 1)", table), {id});
    const std::vector<Value> keys(finished.begin(), finished.end());
    branch.query_in(fmt::format("DELETE FROM {} WHERE id", table), {}, Values(keys));
    branch.send();
  });
  // Others would have to wait for what an interrupt left prepared.
  const Interruptible to_the_end([] {});
  Servers prepared = 0;
  try {
    for (const auto& [server, one] : joined_) {
      if ((others & only(server)) == 0) continue;
      prepared |= only(server);
      guarded(server, [&, number = server](Branch& branch) {
        const Lock awaited{id};
        branch.lock({&awaited, 1});
        if (access_ == Access::kWriteUnsynced) branch.post(kSyncAfterAll);
        branch.prepare(federation_.name_of(number, decider, id));
      });
    }
  } catch (const Error&) {
    settle_all(decider, id, prepared, false);
    throw;
  }
  guarded(decider, [](Branch& branch) { branch.commit(); });
  settle_all(decider, id, prepared, true);
}

// The outcome no longer depends on this. What it leaves, the next to come to that server settles.
void Joint::settle_all(size_t decider, int64_t id, Servers prepared, bool commits) {
  joined_.clear();
  const Precedence since_others_wait_for_it;
  bool is_finished = commits;
  for (; prepared != 0; prepared &= prepared - 1) {
    const size_t server = std::countr_zero(prepared);
    try {
      federation_.servers_[server]->settle(federation_.name_of(server, decider, id), commits);
    } catch (const Error&) {
      is_finished = false;
    }
  }
  const std::lock_guard lock(federation_.mutex_);
  if (is_finished) federation_.finished_[bound_].push_back(id);
}

}  // namespace headrace::db
