#include "db/postgres.h"

#include <libpq-fe.h>

#include "base/text.h"
#include "db/postgres_wire.h"

namespace headrace::db {
namespace {

// For this transaction alone. The first two end a statement before its client gives up, which would
// leave it running. The last frees the locks of a host that has frozen or been cut off.
constexpr std::string_view kSetLimits =
    "SELECT set_config('lock_timeout', '4s', true), "
    "set_config('statement_timeout', '4500ms', true), "
    "set_config('idle_in_transaction_session_timeout', '10s', true)";

class PostgresConnection final : public Connection {
 public:
  PostgresConnection(std::string url, std::string name)
      : url_(std::move(url)), name_(std::move(name)), wire_(url_, name_) {}

  // BEGIN travels with the first statement.
  void begin(Access access) override {
    access_ = access;
    has_begun_ = false;
  }

  Outcome run(std::string_view statement, Values values) override {
    if (std::exchange(has_begun_, true)) {
      wire_.queue(statement, values);
      return wire_.exchange();
    }
    const auto start = Clock::now();
    try {
      return run_first(statement, values);
    } catch (const Error& error) {
      // A connection that died while it was kept says so at once, and nothing has been committed.
      if (wire_.is_sound() || error.code() != Code::kIo || since(start) > kPatience / 2) throw;
    }
    wire_ = PostgresWire(url_, name_);
    return run_first(statement, values);
  }

  void post(std::string_view statement, Values values) override {
    if (!std::exchange(has_begun_, true)) queue_begin();
    wire_.queue(statement, values);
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
  void queue_begin() {
    wire_.queue(access_ == Access::kRead ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                                         : "BEGIN ISOLATION LEVEL READ COMMITTED");
    wire_.queue(kSetLimits);
    if (access_ == Access::kWriteUnsynced) wire_.queue("SET LOCAL synchronous_commit = off");
  }

  Outcome run_first(std::string_view statement, Values values) {
    queue_begin();
    wire_.queue(statement, values);
    return wire_.exchange();
  }

  std::string url_;
  std::string name_;
  PostgresWire wire_;
  Access access_ = Access::kRead;
  bool has_begun_ = false;
  int64_t clock_ms_ = 0;
  Clock::time_point clock_read_at_;
};

Error malformed() {
  return Error(Code::kUsage, "the database's URL is malformed, or has a parameter that libpq lacks")
      .with_hint(
          "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with %40 for any "
          "other "
          "@, and in a password %2F for /, %3F for ?, %26 for & and %25 for %");
}

// Made of the parts that are no secret. libpq's complaints quote the URL, so they are dropped.
std::string name_of(const std::string& url) {
  // With a stray '@', '/' or '?' in a password, libpq takes part of it for a host or a database.
  const size_t at = url.rfind('@');
  if (at != std::string::npos && at != url.find_first_of("@/?", url.find("//") + 2)) {
    throw malformed();
  }
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options) throw malformed();
  const auto part = [&](std::string_view keyword) -> std::string {
    for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
      if (option->keyword == keyword && option->val != nullptr) return printable(option->val);
    }
    return "";
  };
  const std::string user = part("user");
  const std::string port = part("port");
  if (port.find_first_not_of("0123456789,") != std::string::npos) throw malformed();
  return fmt::format("postgresql://{}{}{}/{}", user.empty() ? "" : user + "@", part("host"),
                     port.empty() ? "" : ":" + port, part("dbname"));
}

}  // namespace

Backend postgres_backend(const std::string& url) {
  const std::string name = name_of(url);
  return {.name = name,
          .connect = [url, name] { return std::make_unique<PostgresConnection>(url, name); }};
}

}  // namespace headrace::db
