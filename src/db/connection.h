// What a back end supplies. `make_pool` turns it into a Database.
#pragma once

#include "base/error.h"
#include "base/interrupt.h"
#include "db/database.h"

namespace headrace::db {

// How long a lock, a free connection or a silent server is waited for.
inline constexpr Duration kPatience = std::chrono::seconds(5);

struct Outcome {
  Rows rows;
  uint64_t changed_rows = 0;
};

// The transaction has lost to another, and may succeed if it is run again.
class Conflict : public Error {
 public:
  explicit Conflict(Error error) : Error(std::move(error)) {}
};

// A lock has stayed taken, perhaps by a prepared transaction whose client has gone.
class Blocked : public Error {
 public:
  explicit Blocked(Error error) : Error(std::move(error)) {}
};

// One transaction after another, each on one thread.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual void begin(Access access) = 0;
  virtual Outcome run(std::string_view statement, Values values) = 0;
  virtual void post(std::string_view statement, Values values) { run(statement, values); }
  virtual int64_t now_ms() = 0;
  virtual void commit() = 0;

  // Ends the transaction after any failure, without waiting. False if the connection is spent.
  virtual bool roll_back() noexcept = 0;
};

// One that can also serve a Branch, which has the contracts.
class TwoPhaseConnection : public Connection {
 public:
  virtual void send() = 0;
  virtual void await_prepared(std::string_view prefix) = 0;
  virtual void prepare(const std::string& name) = 0;
  // Outside any transaction.
  virtual void settle(const std::string& name, bool commits) = 0;
};

struct Backend {
  std::string name;
  std::function<std::unique_ptr<Connection>()> connect;
  // It has one writer at a time, and a statement costs no round trip.
  bool is_sqlite = false;
  // Set if its connections are TwoPhaseConnections.
  std::function<Backend(const std::string& url)> peer;
};

// Connects once, so that a wrong place fails now.
std::shared_ptr<Database> make_pool(Backend backend);

}  // namespace headrace::db
