#include "db/database.h"

#include "base/error.h"
#include "base/settings.h"
#include "db/postgres.h"
#include "db/postgres_url.h"
#include "db/sqlite.h"

namespace headrace::db {
namespace {

Error mismatch(size_t column, std::string_view expected) {
  return {Code::kCorrupt, "column {} of a row of the database is not {}", column, expected};
}

Error stands_alone(const Database& database) {
  return {Code::kUnsupported, "{}: only PostgreSQL can share a transaction with other servers",
          database.name()};
}

bool is_postgres(const std::string& typed) {
  return typed.starts_with("postgresql://") || typed.starts_with("postgres://");
}

[[maybe_unused]] Error lacks_postgres() {
  return Error(Code::kUnsupported, "this build cannot use PostgreSQL")
      .with_hint("install libpq-dev, and build again with -DHEADRACE_POSTGRES=ON");
}

}  // namespace

bool Row::is_null(size_t column) const {
  return std::holds_alternative<std::monostate>(cells_.at(column));
}

int64_t Row::integer(size_t column) const {
  if (const auto* whole = std::get_if<int64_t>(&cells_.at(column))) return *whole;
  const double real = number(column);
  if (real >= -0x1p63 && real < 0x1p63) return static_cast<int64_t>(real);
  throw mismatch(column, "an integer of 64 bits");
}

double Row::number(size_t column) const {
  if (is_null(column)) return 0;
  if (const auto* real = std::get_if<double>(&cells_[column])) return *real;
  if (const auto* whole = std::get_if<int64_t>(&cells_[column])) return static_cast<double>(*whole);
  throw mismatch(column, "a number");
}

const std::string& Row::text(size_t column) const {
  static const std::string empty;
  if (is_null(column)) return empty;
  if (const auto* held = std::get_if<std::string>(&cells_[column])) return *held;
  throw mismatch(column, "text");
}

std::unique_ptr<Branch> Database::begin(Access /*access*/) { throw stands_alone(*this); }

void Database::settle(const std::string& /*name*/, bool /*commits*/) { throw stands_alone(*this); }

std::shared_ptr<Database> Database::peer(const std::string& /*url*/) { throw stands_alone(*this); }

std::string without_secrets(const std::string& url) {
  if (!is_postgres(url)) throw Error(Code::kUsage, "a server is given as a postgresql:// URL");
#ifdef HEADRACE_POSTGRES
  return PostgresUrl(url).without_secrets();
#else
  throw lacks_postgres();
#endif
}

std::shared_ptr<Database> open_database(const std::string& typed) {
  if (is_postgres(typed)) {
#ifdef HEADRACE_POSTGRES
    return make_pool(postgres_backend(typed));
#else
    throw lacks_postgres();
#endif
  }
  // A mistyped URL or a libpq connection string may hold a password, so it is not shown, nor made
  // the name of a file.
  if (typed.empty() || typed.starts_with("postgres:") || typed.starts_with("postgresql:") ||
      typed.find("://") != std::string::npos || typed.find("password=") != std::string::npos) {
    throw Error(Code::kUsage, "a database is a postgresql:// URL or the path of a SQLite file");
  }
  return make_pool(sqlite_backend(typed));
}

std::string catalog_or_default(const std::string& given) {
  if (!given.empty()) return given;
  if (const auto named = environment("HEADRACE_CATALOG")) return *named;
  if (const auto data = environment("XDG_DATA_HOME")) return *data + "/headrace/catalog.db";
  if (const auto home = environment("HOME")) return *home + "/.local/share/headrace/catalog.db";
  throw Error(Code::kUsage, "there is no home folder for a catalog")
      .with_hint("give --catalog, or set HEADRACE_CATALOG");
}

}  // namespace headrace::db
