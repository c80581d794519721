// Hard state, in SQLite on one machine or PostgreSQL on many. Statements are written once, in what
// the two share: parameters $1, $2, ..., the types BIGINT, DOUBLE PRECISION and TEXT, ON CONFLICT
// and RETURNING. Nothing is left in a session, so a pooler may stand in front of PostgreSQL.
#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/integers.h"

namespace headrace::db {

// A parameter. Text must be UTF-8 with no NUL, and a number not NaN, or the statement throws
// kInvalid.
class Value {
 public:
  // NOLINTBEGIN(misc-explicit-constructor)
  Value(std::nullptr_t) {}
  Value(std::integral auto number) : held_(static_cast<int64_t>(number)) {}
  Value(double number) : held_(number) {}
  Value(std::string_view text) : held_(text) {}
  Value(const std::string& text) : held_(std::string_view(text)) {}
  Value(const char* text) : held_(std::string_view(text)) {}
  // NOLINTEND(misc-explicit-constructor)

  using Held = std::variant<std::monostate, int64_t, double, std::string_view>;
  const Held& held() const { return held_; }

 private:
  Held held_;
};

// NULL reads as 0 or "".
class Row {
 public:
  using Cell = std::variant<std::monostate, int64_t, double, std::string>;

  explicit Row(std::vector<Cell> cells) : cells_(std::move(cells)) {}

  bool is_null(size_t column) const;
  int64_t integer(size_t column) const;
  double number(size_t column) const;
  const std::string& text(size_t column) const;

 private:
  std::vector<Cell> cells_;
};

using Rows = std::vector<Row>;
// Its elements must outlive it.
class Values : public std::span<const Value> {
 public:
  Values() = default;
  Values(std::initializer_list<Value> values) : span(values.begin(), values.size()) {}
  explicit Values(const std::vector<Value>& values) : span(values) {}
};

// Belongs to the thread that it is handed to. A statement throws kExists for a key that is taken.
// One that fails ends the transaction, even if the work catches the error.
class Transaction {
 public:
  virtual ~Transaction() = default;

  virtual Rows query(std::string_view statement, Values values = {}) = 0;
  // Returns how many rows it changed.
  virtual uint64_t execute(std::string_view statement, Values values = {}) = 0;
  // The same, but it may travel with what follows, and fail there.
  virtual void post(std::string_view statement, Values values = {}) = 0;
  // Since 1970, by the database's clock, which all hosts share. Good to a round trip.
  virtual int64_t now_ms() = 0;
};

// Thread-safe. A database that is down or silent throws kIo within a few seconds, and the next call
// connects again. So does a lock that stays taken, and work that idles for ten seconds may lose its
// transaction. Waits call `check_interrupt`. The child of a fork must not use it.
class Database {
 public:
  using Work = std::function<void(Transaction&)>;

  virtual ~Database() = default;

  // For messages. It has no password.
  virtual const std::string& name() const = 0;

  // Commits durably, or rolls back if `work` throws. After a conflict `work` is called again. Each
  // statement sees what others have committed, and a row that it changes is locked to the end. If
  // the connection breaks during the commit, it throws kIo and the outcome is unknown.
  virtual void transact(const Work& work) = 0;

  // The same for work that only reads. It sees one moment.
  virtual void read(const Work& work) = 0;
};

// A postgresql:// or postgres:// URL, or the path of a SQLite file, which is made with its folders
// for its owner alone. Throws kUsage, kUnsupported if this build lacks PostgreSQL, kCorrupt for a
// file that is something else, or kIo.
std::shared_ptr<Database> open_database(const std::string& typed);

// Brings a `part` of the schema to version `steps.size()`; step i leads from version i. Any number
// of processes may do so at once. Throws kUnsupported if a later release has been there.
using Migration = std::vector<std::string_view>;
void migrate(Database& database, std::string_view part, std::span<const Migration> steps);

}  // namespace headrace::db
