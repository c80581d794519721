#include <cmath>
#include <deque>
#include <exception>
#include <optional>

#include "db/connection.h"
#include "db/fork_gate.h"
#include "db/turns.h"

namespace headrace::db {
namespace {

// Every node of a cluster has as many, and PostgreSQL allows 100 in all by default.
constexpr size_t kMostConnections = 4;
constexpr unsigned kMostAttempts = 8;
// Rows, keys or locks in one statement to PostgreSQL.
constexpr size_t kMostAtOnce = 512;

// "$3, $4, $5"
void add_parameters(std::string& statement, size_t before, size_t count) {
  for (size_t i = 1; i <= count; ++i)
    fmt::format_to(std::back_inserter(statement), "{}${}", i == 1 ? "" : ", ", before + i);
}

// UTF-8 as PostgreSQL takes it: no NUL, overlong form or surrogate.
bool is_storable(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    if (lead == 0) return false;
    if (lead < 0x80) continue;
    const int following = std::countl_one(lead) - 1;
    if (following < 1 || following > 3) return false;
    uint32_t point = lead & (0x3FU >> following);
    for (int i = 0; i < following; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xC0) != 0x80) return false;
      point = (point << 6) | (text[at] & 0x3F);
    }
    const uint32_t least = following == 1 ? 0x80 : 2U << (5 * following);
    if (point < least || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return false;
  }
  return true;
}

// Refuses what the two back ends would not store alike.
void check_values(const std::string& database, Values values) {
  for (const Value& value : values) {
    const auto* text = std::get_if<std::string_view>(&value.held());
    if (text != nullptr && !is_storable(*text)) {
      throw Error(Code::kInvalid, "{}: cannot store text that has a NUL or is not UTF-8", database);
    }
    const auto* number = std::get_if<double>(&value.held());
    if (number != nullptr && std::isnan(*number)) {
      throw Error(Code::kInvalid, "{}: cannot store NaN", database);
    }
  }
}

// One run of some work. PostgreSQL cannot go on after a failed statement, so neither back end does.
class Attempt final : public Transaction {
 public:
  Attempt(const Backend& backend, Connection& connection)
      : database_(backend.name), is_sqlite_(backend.is_sqlite), connection_(connection) {}

  void run(Access access, const Database::Work& work) {
    connection_.begin(access);
    work(*this);
    guarded([&] { connection_.commit(); });
  }

  // Even if the work has caught it, and thrown something else.
  bool has_met_conflict() const { return has_met_conflict_; }

  Rows query(std::string_view statement, Values values) override {
    return outcome_of(statement, values).rows;
  }
  uint64_t execute(std::string_view statement, Values values) override {
    return outcome_of(statement, values).changed_rows;
  }
  void post(std::string_view statement, Values values) override {
    guarded([&] {
      check_values(database_, values);
      connection_.post(statement, values);
    });
  }

  void post_rows(std::string_view head, size_t width, Values values,
                 std::string_view tail) override {
    const size_t most = width * (is_sqlite_ ? 1 : kMostAtOnce);
    std::string statement;
    for (size_t at = 0; at < values.size(); at += most) {
      const size_t count = std::min(most, values.size() - at);
      if (at == 0 || count < most) {
        statement = head;
        for (size_t before = 0; before < count; before += width) {
          statement += before == 0 ? " (" : ", (";
          add_parameters(statement, before, width);
          statement += ')';
        }
        statement += tail;
      }
      post(statement, Values(values.subspan(at, count)));
    }
  }

  Rows query_in(std::string_view head, Values values, Values keys) override {
    const size_t most = is_sqlite_ ? 1 : kMostAtOnce;
    Rows rows;
    std::string statement;
    std::vector<Value> all;
    for (size_t at = 0; at < keys.size(); at += most) {
      const auto some = keys.subspan(at, std::min(most, keys.size() - at));
      if (at == 0 || some.size() < most) {
        statement = fmt::format("{} IN (", head);
        add_parameters(statement, values.size(), some.size());
        statement += ')';
      }
      all.assign(values.begin(), values.end());
      all.insert(all.end(), some.begin(), some.end());
      std::ranges::move(query(statement, Values(all)), std::back_inserter(rows));
    }
    return rows;
  }

  void lock(std::span<const Lock> locks) override {
    if (is_sqlite_) return;
    for (size_t at = 0; at < locks.size(); at += kMostAtOnce) {
      std::string statement;
      for (const Lock& one : locks.subspan(at, std::min(kMostAtOnce, locks.size() - at))) {
        statement +=
            fmt::format("{} pg_advisory_xact_lock{}({})", statement.empty() ? "SELECT" : ",",
                        one.is_shared ? "_shared" : "", one.key);
      }
      post(statement, {});
    }
  }

  bool try_lock(Lock lock) override {
    return is_sqlite_ || query(lock.is_shared ? "SELECT pg_try_advisory_xact_lock_shared($1)"
                                              : "SELECT pg_try_advisory_xact_lock($1)",
                               {lock.key})
                                 .at(0)
                                 .integer(0) != 0;
  }

  int64_t now_ms() override {
    return guarded([&] { return connection_.now_ms(); });
  }

 private:
  template <typename Step>
  std::invoke_result_t<Step> guarded(const Step& step) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return step();
    } catch (const Conflict&) {
      has_met_conflict_ = true;
      failure_ = std::current_exception();
      throw;
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }

  Outcome outcome_of(std::string_view statement, Values values) {
    return guarded([&] {
      check_values(database_, values);
      return connection_.run(statement, values);
    });
  }

  const std::string& database_;
  bool is_sqlite_;
  Connection& connection_;
  std::exception_ptr failure_;
  bool has_met_conflict_ = false;
};

class Pool final : public Database {
 public:
  explicit Pool(Backend backend) : backend_(std::move(backend)) {
    std::optional<ForkGate> gate;
    if (is_sqlite()) {
      gate.emplace();
      closer_ = close_before_forks([this] { drop_idle(); });
    }
    keep(backend_.connect(), Access::kRead);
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

 private:
  void run(Access access, const Work& work) {
    const Turn turn(users_, name());
    std::optional<ForkGate> gate;
    if (is_sqlite()) gate.emplace();
    for (unsigned attempts = 1;; ++attempts) {
      std::unique_ptr<Connection> connection = take(access);
      Attempt attempt(backend_, *connection);
      try {
        attempt.run(access, work);
      } catch (...) {
        const bool goes_again = attempt.has_met_conflict() && attempts < kMostAttempts;
        if (connection->roll_back()) {
          keep(std::move(connection), access);
        } else {
          drop_idle();
        }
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
    idle_.insert(uses_front(access) ? idle_.begin() : idle_.end(), std::move(connection));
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
  std::shared_ptr<void> closer_;  // Last, since it uses the rest.
};

}  // namespace

std::shared_ptr<Database> make_pool(Backend backend) {
  return std::make_shared<Pool>(std::move(backend));
}

}  // namespace headrace::db
