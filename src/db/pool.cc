#include <deque>
#include <map>
#include <optional>

#include "db/attempt.h"
#include "db/fork_gate.h"
#include "db/turns.h"

namespace headrace::db {
namespace {

// Every node of a cluster has as many, and PostgreSQL allows 100 in all by default.
constexpr size_t kMostConnections = 4;
// Those with Precedence come on top.
constexpr size_t kMostIdle = 2 * kMostConnections;
constexpr unsigned kMostAttempts = 8;

class Pool final : public Database {
 public:
  explicit Pool(Backend backend, bool connects_now = true) : backend_(std::move(backend)) {
    std::optional<ForkGate> gate;
    if (is_sqlite()) {
      gate.emplace();
      closer_ = close_before_forks([this] { drop_idle(); });
    }
    if (connects_now) keep(backend_.connect(), Access::kRead);
  }

  const std::string& name() const override { return backend_.name; }

  bool is_sqlite() const override { return backend_.is_sqlite; }

  void transact(const Work& work, Durability durability) override {
    // Writers queue here, where they neither poll for the lock nor keep readers from connections.
    std::optional<Turn> turn;
    if (is_sqlite()) turn.emplace(writers_, name());
    run(durability == Durability::kDurable ? Access::kWrite : Access::kWriteUnsynced, work);
  }

  void read(const Work& work) override { run(Access::kRead, work); }

  std::unique_ptr<Branch> begin(Access access) override {
    return backend_.peer ? std::make_unique<Lent>(*this, access) : Database::begin(access);
  }

  void settle(const std::string& name, bool commits) override {
    if (!backend_.peer) Database::settle(name, commits);
    const Loan loan(*this, Access::kWrite);
    dynamic_cast<TwoPhaseConnection&>(*loan.connection).settle(name, commits);
  }

  // Volumes that use the same server share its connections.
  std::shared_ptr<Database> peer(const std::string& url) override {
    if (!backend_.peer) return Database::peer(url);
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Database> known = peers_[url].lock();
    if (!known) peers_[url] = known = std::make_shared<Pool>(backend_.peer(url), false);
    return known;
  }

 private:
  // A connection, which goes back with no transaction open.
  struct Loan {
    Loan(Pool& lender, Access wanted)
        : pool(lender),
          access(wanted),
          turn(pool.users_, pool.name()),
          connection(pool.take(access)) {}
    ~Loan() { pool.take_back(std::move(connection), access); }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    Pool& pool;
    Access access;
    Turn turn;
    std::unique_ptr<Connection> connection;
  };

  // NOLINTNEXTLINE(misc-multiple-inheritance): the loan must exist before the attempt.
  class Lent final : private Loan, public Attempt {
   public:
    Lent(Pool& lender, Access wanted)
        : Loan(lender, wanted), Attempt(lender.backend_, *connection) {
      connection->begin(wanted);
    }
  };

  void run(Access access, const Work& work) {
    const Turn turn(users_, name());
    std::optional<ForkGate> gate;
    if (is_sqlite()) gate.emplace();
    for (unsigned attempts = 1;; ++attempts) {
      std::unique_ptr<Connection> connection = take(access);
      Attempt attempt(backend_, *connection);
      try {
        connection->begin(access);
        work(attempt);
        attempt.commit();
      } catch (...) {
        const bool goes_again = attempt.has_met_conflict() && attempts < kMostAttempts;
        take_back(std::move(connection), access);
        if (!goes_again) throw;
        sleep_interruptibly(std::chrono::milliseconds(1U << attempts));
        continue;
      }
      keep(std::move(connection), access);
      return;
    }
  }

  // A commit empties the page caches of SQLite's other connections, so writers keep to one.
  bool uses_front(Access access) const { return is_sqlite() && access != Access::kRead; }

  std::unique_ptr<Connection> take(Access access) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return backend_.connect();
    }
    const auto chosen = uses_front(access) ? idle_.begin() : std::prev(idle_.end());
    std::unique_ptr<Connection> connection = std::move(*chosen);
    idle_.erase(chosen);
    return connection;
  }

  void keep(std::unique_ptr<Connection> connection, Access access) {
    const std::lock_guard lock(mutex_);
    if (idle_.size() == kMostIdle) return;
    idle_.insert(uses_front(access) ? idle_.begin() : idle_.end(), std::move(connection));
  }

  void take_back(std::unique_ptr<Connection> connection, Access access) {
    if (connection->roll_back()) {
      keep(std::move(connection), access);
    } else {
      drop_idle();
    }
  }

  // What has cut one connection has likely cut them all, and each would take seconds to show it.
  void drop_idle() {
    const std::lock_guard lock(mutex_);
    idle_.clear();
  }

  Backend backend_;
  Turns users_{kMostConnections};
  Turns writers_{1};
  std::mutex mutex_;
  std::deque<std::unique_ptr<Connection>> idle_;
  std::map<std::string, std::weak_ptr<Database>> peers_;
  std::shared_ptr<void> closer_;  // Last, since it uses the rest.
};

}  // namespace

std::shared_ptr<Database> make_pool(Backend backend) {
  return std::make_shared<Pool>(std::move(backend));
}

}  // namespace headrace::db
