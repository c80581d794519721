#include "db/postgres.h"

#include <atomic>

#include "db/postgres_url.h"
#include "db/postgres_wire.h"

namespace headrace::db {
namespace {

// For this transaction alone. The first two end a statement before its client gives up, which would
// leave it running. The last frees the locks of a host that has frozen or been cut off.
constexpr std::string_view kSetLimits =
    "SELECT set_config('lock_timeout', '4s', true), "
    "set_config('statement_timeout', '4500ms', true), "
    "set_config('idle_in_transaction_session_timeout', '10s', true)";

// Whatever the server's default, a commit that returns is on its disk and on its standby's.
constexpr std::string_view kInsistOnSync =
    ", CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') "
    "THEN set_config('synchronous_commit', 'on', true) END";

// Where a standby confirms commits, none goes without: a failover must not undo what has returned.
constexpr std::string_view kSkipSync =
    "SELECT set_config('synchronous_commit', 'off', true) "
    "WHERE current_setting('synchronous_standby_names') = ''";

// One that takes longer than this may have lost its client, and the caller will see to it.
constexpr std::string_view kAwaitPrepared =
    "SELECT set_config('lock_timeout', '300ms', true), "
    "pg_advisory_xact_lock_shared(CAST(split_part(gid, ':', -1) AS BIGINT)), "
    "set_config('lock_timeout', '4s', true) FROM pg_prepared_xact() WHERE starts_with(gid, $1)";

// The hosts of one server. libpq passes over those that refuse or are standbys, but would wait for
// ever for one that has frozen, so after a silence the next host comes first. Thread-safe.
class Route {
 public:
  explicit Route(PostgresUrl url) : url_(std::move(url)), name_(url_.name()) {}

  const PostgresUrl& url() const { return url_; }
  const std::string& name() const { return name_; }

  PostgresWire connect() {
    for (size_t first = first_host_, left = url_.count_hosts();; first_host_ = ++first) {
      const auto start = Clock::now();
      try {
        return {url_.starting_at(first), name_};
      } catch (const Error& error) {
        if (error.code() != Code::kIo || since(start) < kPatience || --left == 0) throw;
      }
    }
  }

 private:
  PostgresUrl url_;
  std::string name_;
  std::atomic<size_t> first_host_{0};
};

class PostgresConnection final : public TwoPhaseConnection {
 public:
  explicit PostgresConnection(std::shared_ptr<Route> route)
      : route_(std::move(route)), wire_(route_->connect()) {}

  // BEGIN travels with the first statement.
  void begin(Access access) override {
    access_ = access;
    has_begun_ = false;
    awaited_.clear();
  }

  Outcome run(std::string_view statement, Values values) override {
    if (std::exchange(has_begun_, true)) {
      queue_wait();
      wire_.queue(statement, values);
      return wire_.exchange();
    }
    const auto start = Clock::now();
    const std::string awaited = awaited_;
    try {
      return run_first(statement, values);
    } catch (const Error& error) {
      // A connection that died while it was kept says so at once, and nothing has been committed.
      if (wire_.is_sound() || error.code() != Code::kIo || since(start) > kPatience / 2) throw;
    }
    wire_ = route_->connect();
    awaited_ = awaited;
    return run_first(statement, values);
  }

  void post(std::string_view statement, Values values) override {
    std::exchange(has_begun_, true) ? queue_wait() : queue_begin();
    wire_.queue(statement, values);
  }

  void send() override {
    if (wire_.has_queued()) wire_.exchange();
  }

  void await_prepared(std::string_view prefix) override { awaited_ = prefix; }

  // The name has no quote: it cannot be a parameter.
  void prepare(const std::string& name) override {
    run(fmt::format("PREPARE TRANSACTION '{}'", name), {});
    has_begun_ = false;
  }

  void settle(const std::string& name, bool commits) override {
    for (const auto start = Clock::now();; sleep_interruptibly(std::chrono::milliseconds(2))) {
      try {
        wire_.queue(fmt::format("{} PREPARED '{}'", commits ? "COMMIT" : "ROLLBACK", name));
        wire_.exchange();
        return;
      } catch (const Blocked&) {  // Another is settling it.
        if (since(start) > kPatience) throw;
      } catch (const Error& error) {
        if (error.code() == Code::kNotFound) return;
        throw;
      }
    }
  }

  // It is asked now and then, since it may be a long round trip away.
  int64_t now_ms() override {
    if (clock_ms_ == 0 || since(clock_read_at_) > std::chrono::seconds(10)) {
      clock_ms_ =
          run("SELECT CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)", {})
              .rows.at(0)
              .integer(0);
      clock_read_at_ = Clock::now();
    }
    return clock_ms_ + (since(clock_read_at_) / std::chrono::milliseconds(1));
  }

  void commit() override {
    if (!std::exchange(has_begun_, false)) return;
    if (access_ == Access::kRead) {
      wire_.post("COMMIT");
      return;
    }
    try {
      wire_.queue("COMMIT");
      wire_.exchange();
    } catch (const Error& error) {
      has_begun_ = true;  // After a posted statement has failed, the server skips the COMMIT.
      if (wire_.is_sound() || error.code() != Code::kIo) throw;
      throw Error(Code::kIo, "{} (in a commit, which may have taken effect)", error.what());
    }
  }

  bool roll_back() noexcept override {
    if (std::exchange(has_begun_, false)) wire_.post("ROLLBACK");
    return wire_.is_sound();
  }

 private:
  void queue_wait() {
    if (!awaited_.empty()) wire_.queue(kAwaitPrepared, {awaited_});
    awaited_.clear();
  }

  void queue_begin() {
    wire_.tend();
    wire_.queue(access_ == Access::kRead ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                                         : "BEGIN ISOLATION LEVEL READ COMMITTED");
    // A reader's first statement fixes what it sees, so its wait is a transaction of its own.
    if (access_ == Access::kRead && !awaited_.empty()) {
      queue_wait();
      wire_.queue("COMMIT AND CHAIN");
    }
    wire_.queue(std::string(kSetLimits).append(access_ == Access::kRead ? "" : kInsistOnSync));
    if (access_ == Access::kWriteUnsynced) wire_.queue(kSkipSync);
    queue_wait();
  }

  Outcome run_first(std::string_view statement, Values values) {
    queue_begin();
    wire_.queue(statement, values);
    return wire_.exchange();
  }

  std::shared_ptr<Route> route_;
  PostgresWire wire_;
  std::string awaited_;
  Access access_ = Access::kRead;
  bool has_begun_ = false;
  int64_t clock_ms_ = 0;
  Clock::time_point clock_read_at_;
};

}  // namespace

Backend postgres_backend(const std::string& url) {
  const auto route = std::make_shared<Route>(PostgresUrl(url));
  return {.name = route->name(),
          .connect = [route] { return std::make_unique<PostgresConnection>(route); },
          .peer =
              [route](const std::string& other) {
                return postgres_backend(PostgresUrl(other).with_secrets_of(route->url()));
              }};
}

}  // namespace headrace::db
