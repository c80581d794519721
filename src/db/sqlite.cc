#include "db/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/process.h"
#include "base/text.h"

namespace headrace::db {
namespace {

constexpr size_t kMostStatements = 256;
// SQLite has no queue for its lock, and a busy process leaves it free only for moments.
constexpr Duration kLockPoll = std::chrono::microseconds(500);

constexpr std::string_view kWritableHint = "the file and its folder must both be writable";

struct Release {
  void operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};

// A statement that is left under way holds its locks, and points at the caller's text.
struct Rewind {
  void operator()(sqlite3_stmt* statement) const {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  }
};

Error cannot_create(const std::filesystem::path& path) {
  return {Code::kIo, "{}", system_error(errno, "create", path.native()).what()};
}

// SQLite would let all users read it. It gives the file's mode to the log beside it.
void create_privately(const std::filesystem::path& file) {
  std::filesystem::path folder;
  for (const std::filesystem::path& name : file.parent_path()) {
    folder /= name;
    if (::access(folder.c_str(), F_OK) == 0) continue;
    if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) throw cannot_create(folder);
  }
  // Closing a descriptor drops all of the process's locks on the file, so no thread may have any.
  static std::mutex creating;
  const std::lock_guard lock(creating);
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) {
    ::close(descriptor);
  } else if (errno != EEXIST) {
    throw cannot_create(file);
  }
}

// To SQLite "$2" is a name, and names are numbered as they first appear. "?2" is the second.
std::string with_numbered_parameters(std::string_view statement) {
  std::string text(statement);
  bool is_quoted = false;
  for (char& letter : text) {
    if (letter == '\'') is_quoted = !is_quoted;
    if (letter == '$' && !is_quoted) letter = '?';
  }
  return text;
}

int bind_value(sqlite3_stmt* statement, int index, const Value::Held& held) {
  if (const auto* whole = std::get_if<int64_t>(&held)) {
    return sqlite3_bind_int64(statement, index, *whole);
  }
  if (const auto* real = std::get_if<double>(&held)) {
    return sqlite3_bind_double(statement, index, *real);
  }
  if (const auto* text = std::get_if<std::string_view>(&held)) {
    // An empty view may point at nothing, which would be NULL.
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  if (const auto* bytes = std::get_if<Bytes>(&held)) {
    return sqlite3_bind_blob64(statement, index, bytes->view.empty() ? "" : bytes->view.data(),
                               bytes->view.size(), SQLITE_STATIC);
  }
  return sqlite3_bind_null(statement, index);
}

Row::Cell cell_of(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL:
      return {};
    case SQLITE_INTEGER:
      return int64_t{sqlite3_column_int64(statement, column)};
    case SQLITE_FLOAT:
      return sqlite3_column_double(statement, column);
    default:
      const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
      const int size = sqlite3_column_bytes(statement, column);
      if (bytes == nullptr && size != 0) throw std::bad_alloc();
      return bytes == nullptr ? std::string() : std::string(bytes, size);
  }
}

Row row_of(sqlite3_stmt* statement) {
  std::vector<Row::Cell> cells(sqlite3_column_count(statement));
  for (int column = 0; Row::Cell & cell : cells) cell = cell_of(statement, column++);
  return Row(std::move(cells));
}

class SqliteConnection final : public Connection {
 public:
  explicit SqliteConnection(std::string path) : path_(std::move(path)) {
    sqlite3* handle = nullptr;
    const int status = sqlite3_open_v2(path_.c_str(), &handle,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(handle);
    if (status != SQLITE_OK) throw failure("");
    if (sqlite3_db_readonly(handle, "main") != 0) {
      throw Error(Code::kIo, "{}: cannot open it for writing", path_)
          .with_hint(std::string(kWritableHint));
    }
    if (run("PRAGMA journal_mode = WAL", {}).rows.at(0).text(0) != "wal") {
      throw Error(Code::kIo, "{}: its file system cannot keep a write-ahead log", path_);
    }
    run("PRAGMA synchronous = FULL", {});
    run("PRAGMA cache_size = -16384", {});
    // Each checkpoint syncs twice.
    run("PRAGMA wal_autocheckpoint = 8192", {});
    // As PostgreSQL has them.
    run("PRAGMA foreign_keys = ON", {});
    run("PRAGMA case_sensitive_like = ON", {});
  }

  void begin(Access access) override {
    // A writer that took the lock only at its first write could find its reads out of date.
    access_ = Access::kWrite;
    if (access != Access::kRead && syncs_ != (access == Access::kWrite)) {
      // It acts when it is compiled, so it cannot be kept.
      const char* pragma = syncs_ ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL";
      const int status = once_unlocked(
          [&] { return sqlite3_exec(handle_.get(), pragma, nullptr, nullptr, nullptr); });
      if (status != SQLITE_OK) throw failure(pragma);
      syncs_ = !syncs_;
    }
    run(access == Access::kRead ? "BEGIN" : "BEGIN IMMEDIATE", {});
    access_ = access;
  }

  Outcome run(std::string_view text, Values values) override {
    const std::unique_ptr<sqlite3_stmt, Rewind> statement(prepared(text));
    if (access_ == Access::kRead && sqlite3_stmt_readonly(statement.get()) == 0) {
      throw Error(Code::kIo, "{}: cannot run {} in a read-only transaction", path_, quote(text));
    }
    bind_values(statement.get(), text, values);
    const int64_t changes_before = sqlite3_total_changes64(handle_.get());
    Outcome outcome;
    int status = once_unlocked([&] {
      sqlite3_reset(statement.get());
      return sqlite3_step(statement.get());
    });
    for (; status == SQLITE_ROW; status = sqlite3_step(statement.get())) {
      outcome.rows.push_back(row_of(statement.get()));
    }
    if (status != SQLITE_DONE) throw failure(text);
    // A statement that cannot change rows leaves the count of the last one that could.
    if (sqlite3_total_changes64(handle_.get()) != changes_before) {
      outcome.changed_rows = sqlite3_changes64(handle_.get());
    }
    return outcome;
  }

  int64_t now_ms() override { return headrace::now_ms(); }

  void commit() override { run("COMMIT", {}); }

  bool roll_back() noexcept override {
    return sqlite3_get_autocommit(handle_.get()) != 0 ||
           sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr) == SQLITE_OK;
  }

 private:
  // Not by a busy handler: SQLite skips that in places, and an interrupt cannot unwind through it.
  template <typename Step>
  int once_unlocked(const Step& step) const {
    for (const auto start = Clock::now();; sleep_interruptibly(kLockPoll)) {
      const int status = step();
      if (status != SQLITE_BUSY) return status;
      if (since(start) > kPatience) {
        throw Error(Code::kIo, "{}: another process has kept it locked for {} s", path_,
                    seconds_of(kPatience));
      }
    }
  }

  sqlite3_stmt* prepared(std::string_view text) {
    if (const auto known = statements_.find(text); known != statements_.end()) {
      return known->second.get();
    }
    sqlite3_stmt* made = nullptr;
    const char* end = nullptr;
    const std::string own = with_numbered_parameters(text);
    const int status = once_unlocked([&] {
      return sqlite3_prepare_v3(handle_.get(), own.data(), static_cast<int>(own.size()),
                                SQLITE_PREPARE_PERSISTENT, &made, &end);
    });
    std::unique_ptr<sqlite3_stmt, Release> statement(made);
    if (status != SQLITE_OK) throw failure(text);
    if (!statement || text.find_first_not_of(" \n;", end - own.data()) != std::string::npos) {
      throw Error(Code::kIo, "{}: cannot run {}: it is not one statement", path_, quote(text));
    }
    if (statements_.size() == kMostStatements) statements_.clear();
    return statements_.emplace(text, std::move(statement)).first->second.get();
  }

  void bind_values(sqlite3_stmt* statement, std::string_view text, Values values) const {
    const int count = sqlite3_bind_parameter_count(statement);
    if (std::cmp_greater(count, values.size())) {
      throw Error(Code::kIo, "{}: cannot run {}: a parameter has no value", path_, quote(text));
    }
    for (int index = 0; index < count; ++index) {
      if (bind_value(statement, index + 1, values[index].held()) != SQLITE_OK) throw failure(text);
    }
  }

  Error failure(std::string_view statement) const {
    const int status = sqlite3_extended_errcode(handle_.get());
    const std::string cause = printable(sqlite3_errmsg(handle_.get()));
    switch (status & 0xFF) {
      case SQLITE_NOTADB:
        return {Code::kCorrupt, "{}: it is not a SQLite database", path_};
      case SQLITE_CORRUPT:
        return {Code::kCorrupt, "{}: {}", path_, cause};
      case SQLITE_CANTOPEN:
      case SQLITE_READONLY:
        return Error(Code::kIo, "{}: cannot open it for writing: {}", path_, cause)
            .with_hint(std::string(kWritableHint));
      default:
        const bool is_taken =
            status == SQLITE_CONSTRAINT_PRIMARYKEY || status == SQLITE_CONSTRAINT_UNIQUE;
        return Error(is_taken ? Code::kExists : Code::kIo, "{}: cannot {}: {}", path_,
                     statement.empty() ? "open it" : "run " + quote(statement), cause)
            .with_errno(status == SQLITE_FULL ? ENOSPC : EIO);
    }
  }

  std::string path_;
  std::unique_ptr<sqlite3, Release> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Release>, std::less<>> statements_;
  Access access_ = Access::kWrite;
  bool syncs_ = true;
};

}  // namespace

Backend sqlite_backend(const std::string& path) {
  // Later connections must find it from any working folder, and ":memory:" must be a plain name.
  std::error_code problem;
  const std::filesystem::path file = std::filesystem::absolute(path, problem);
  if (problem) throw Error(Code::kIo, "{}: cannot open: {}", path, problem.message());
  if (!file.has_filename() || std::filesystem::is_directory(file, problem)) {
    throw Error(Code::kUsage, "{}: it is a folder, and a SQLite database is a file", path);
  }
  create_privately(file);
  return {.name = file,
          .connect = [file] { return std::make_unique<SqliteConnection>(file); },
          .is_sqlite = true};
}

}  // namespace headrace::db
