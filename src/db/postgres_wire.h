// One socket to PostgreSQL. Statements travel in batches, each of which costs one round trip. Waits
// call `check_interrupt` and end after `kPatience` of silence, except libpq's look-up of a name.
#pragma once

#include <optional>

#include "db/connection.h"
#include "db/postgres_prepared.h"

struct pg_conn;
struct pg_result;

namespace headrace::db {

// For one thread at a time.
class PostgresWire {
 public:
  // Connects, or throws kIo. Messages start with `name`.
  PostgresWire(const std::string& url, std::string name);

  // Adds to the batch.
  void queue(std::string_view statement, Values values = {});

  bool has_queued() const { return has_queued_; }

  // Sends the batch, and returns the outcome of its last statement or throws its first failure.
  Outcome exchange();

  // Sends a batch of one statement, whose answer the next `exchange` discards.
  void post(const char* statement) noexcept;

  // Between transactions. It costs no round trip.
  void tend() noexcept;

  // False once it has broken, or a wait has been cut short.
  bool is_sound() const { return is_sound_; }

 private:
  struct Release {
    void operator()(pg_conn* handle) const;
    void operator()(pg_result* result) const;
  };
  using Result = std::unique_ptr<pg_result, Release>;

  // False after a short while with no event.
  bool await(int events);
  void transfer();
  Result read_batch();
  void read_posted();
  Error breakage(std::string_view action) const;
  [[noreturn]] void throw_refusal(const pg_result* result) const;

  std::string name_;
  std::unique_ptr<pg_conn, Release> handle_;
  // Only if the session is ours alone, which behind a pooler it is not.
  std::optional<PreparedStatements> prepared_;
  std::string last_statement_;
  Clock::time_point last_heard_ = Clock::now();
  unsigned posted_batches_ = 0;
  bool has_heard_ = false;
  bool has_queued_ = false;
  bool is_sound_ = true;
};

}  // namespace headrace::db
