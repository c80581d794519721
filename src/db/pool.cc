#include <cmath>
#include <exception>
#include <optional>

#include "db/connection.h"
#include "db/turns.h"

namespace headrace::db {
namespace {

// Every node of a cluster has as many, and PostgreSQL allows 100 in all by default.
constexpr size_t kMostConnections = 4;
constexpr unsigned kMostAttempts = 8;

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
  Attempt(const std::string& database, Connection& connection)
      : database_(database), connection_(connection) {}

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
  Connection& connection_;
  std::exception_ptr failure_;
  bool has_met_conflict_ = false;
};

class Pool final : public Database {
 public:
  explicit Pool(Backend backend) : backend_(std::move(backend)) { keep(backend_.connect()); }

  const std::string& name() const override { return backend_.name; }

  void transact(const Work& work) override {
    // Writers queue here, where they neither poll for the lock nor keep readers from connections.
    std::optional<Turn> turn;
    if (backend_.has_one_writer) turn.emplace(writers_, name());
    run(Access::kWrite, work);
  }

  void read(const Work& work) override { run(Access::kRead, work); }

 private:
  void run(Access access, const Work& work) {
    const Turn turn(users_, name());
    for (unsigned attempts = 1;; ++attempts) {
      std::unique_ptr<Connection> connection = take();
      Attempt attempt(name(), *connection);
      try {
        attempt.run(access, work);
      } catch (...) {
        const bool goes_again = attempt.has_met_conflict() && attempts < kMostAttempts;
        if (connection->roll_back()) {
          keep(std::move(connection));
        } else {
          drop_idle();
        }
        if (!goes_again) throw;
        sleep_interruptibly(std::chrono::milliseconds(1U << attempts));
        continue;
      }
      keep(std::move(connection));
      return;
    }
  }

  std::unique_ptr<Connection> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return backend_.connect();
    }
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void keep(std::unique_ptr<Connection> connection) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(connection));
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
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace

std::shared_ptr<Database> make_pool(Backend backend) {
  return std::make_shared<Pool>(std::move(backend));
}

}  // namespace headrace::db
