// Hard state, in SQLite on one machine or PostgreSQL on many. Statements are written once, in what
// the two share: parameters $1, $2, ..., the types BIGINT, DOUBLE PRECISION, TEXT and BYTEA, ON
// CONFLICT and RETURNING. A pooler may stand in front of PostgreSQL, and nothing is then left in a
// session.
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

// Any bytes, for a BYTEA. They sort bytewise.
struct Bytes {
  std::string_view view;
};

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
  Value(Bytes bytes) : held_(bytes) {}
  // NOLINTEND(misc-explicit-constructor)

  using Held = std::variant<std::monostate, int64_t, double, std::string_view, Bytes>;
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
  const std::string& text(size_t column) const;  // Or bytes.

 private:
  std::vector<Cell> cells_;
};

using Rows = std::vector<Row>;
// Its elements must outlive it.
class Values : public std::span<const Value> {
 public:
  Values() = default;
  Values(std::initializer_list<Value> values) : span(values.begin(), values.size()) {}
  explicit Values(std::span<const Value> values) : span(values) {}
};

// It guards whatever its users agree on, and is held to the end of the transaction.
struct Lock {
  int64_t key = 0;
  bool is_shared = false;
};

enum class Durability : std::uint8_t {
  kDurable,  // As are all the commits before it, provided that it changes a row.
  kVisible,  // A crash of the database's machine or server may undo it, with those that followed.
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
  // Posts `head`, rows of `width` values as in "($1, $2), ($3, $4)", and `tail`, in as few
  // statements as is quickest.
  virtual void post_rows(std::string_view head, size_t width, Values values,
                         std::string_view tail = "") = 0;
  // The rows of a query that ends with a column's name, where that has one of `keys`, which differ.
  virtual Rows query_in(std::string_view head, Values values, Values keys) = 0;
  // Waits for each in turn, before the next statement. With one writer at a time it does nothing.
  virtual void lock(std::span<const Lock> locks) = 0;
  virtual bool try_lock(Lock lock) = 0;
  // Since 1970, by the database's clock, which all hosts share. Good to a round trip.
  virtual int64_t now_ms() = 0;
};

enum class Access : std::uint8_t { kRead, kWrite, kWriteUnsynced };

// One server's part of a transaction over several. Dropping it before its end rolls it back.
class Branch : public Transaction {
 public:
  // Waits for what has been posted.
  virtual void send() = 0;
  // Before its next statement it waits for the prepared transactions whose names start with
  // `prefix`. Each such name ends with the key of a lock that it holds. One that only reads sees
  // them if this is its first call.
  virtual void await_prepared(std::string_view prefix) = 0;

  // Each of these two ends it. A prepared one outlasts crashes, with its locks, until it is
  // settled.
  virtual void commit() = 0;
  virtual void prepare(const std::string& name) = 0;
};

// A kIo that will not pass by itself, such as a full disk or a wrong statement, has an errno value.
//
// Thread-safe. A database that is down or silent throws kIo within a few seconds, and the next call
// connects again. So does a lock that stays taken, and work that idles for ten seconds may lose its
// transaction. Waits call `check_interrupt`. The child of a fork must not use it.
class Database {
 public:
  using Work = std::function<void(Transaction&)>;

  virtual ~Database() = default;

  // For messages. It has no password.
  virtual const std::string& name() const = 0;

  virtual bool is_sqlite() const = 0;

  // Commits, or rolls back if `work` throws. After a conflict `work` is called again. Each
  // statement sees what others have committed, and a row that it changes is locked to the end. If
  // the connection breaks during the commit, it throws kIo and the outcome is unknown.
  virtual void transact(const Work& work, Durability durability = Durability::kDurable) = 0;

  // The same for work that only reads. It sees one moment.
  virtual void read(const Work& work) = 0;

  // The rest is for a Federation, and throws kUnsupported unless this is PostgreSQL.

  // Nothing is tried again. It must not outlive the database.
  virtual std::unique_ptr<Branch> begin(Access access);
  // Commits a prepared branch, or rolls it back. It does nothing if there is none of that name.
  virtual void settle(const std::string& name, bool commits);
  // Another server, from what `without_secrets` gave. If the user is the same, it gets this one's
  // password. It connects at its first use.
  virtual std::shared_ptr<Database> peer(const std::string& url);
};

// A postgresql:// or postgres:// URL, or the path of a SQLite file, which is made with its folders
// for its owner alone. Throws kUsage, kUnsupported if this build lacks PostgreSQL, kCorrupt for a
// file that is something else, or kIo.
std::shared_ptr<Database> open_database(const std::string& typed);

// A PostgreSQL URL in a form that may be stored. Throws kUsage for anything else.
std::string without_secrets(const std::string& url);

// A flag's, or HEADRACE_CATALOG, or a file in the user's data folder.
std::string catalog_or_default(const std::string& given);

// Brings a `part` of the schema to version `steps.size()`; step i leads from version i. Any number
// of processes may do so at once. Throws kUnsupported if a later release has been there.
using Migration = std::vector<std::string_view>;
void migrate(Database& database, std::string_view part, std::span<const Migration> steps);

}  // namespace headrace::db
