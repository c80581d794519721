#include "base/error.h"
#include "db/database.h"

namespace headrace::db {
namespace {

size_t version_of(Database& database, std::string_view part) {
  size_t version = 0;
  const auto look = [&](Transaction& transaction) {
    transaction.execute(
        "CREATE TABLE IF NOT EXISTS schema_versions "
        "(part TEXT PRIMARY KEY, version BIGINT NOT NULL)");
    const Rows rows =
        transaction.query("SELECT version FROM schema_versions WHERE part = $1", {part});
    version = rows.empty() ? 0 : rows[0].integer(0);
  };
  try {
    database.transact(look);
  } catch (const Error& error) {
    // In PostgreSQL, IF NOT EXISTS fails for the loser of a race, once the winner has committed.
    if (error.code() != Code::kExists) throw;
    database.transact(look);
  }
  return version;
}

}  // namespace

void migrate(Database& database, std::string_view part, std::span<const Migration> steps) {
  if (version_of(database, part) == steps.size()) return;
  database.transact([&](Transaction& transaction) {
    // The update changes nothing. It locks the row, and gives the version that the last holder
    // left.
    const Rows rows = transaction.query(
        "INSERT INTO schema_versions VALUES ($1, 0) "
        "ON CONFLICT (part) DO UPDATE SET version = schema_versions.version RETURNING version",
        {part});
    const auto version = static_cast<size_t>(rows.at(0).integer(0));
    if (version > steps.size()) {
      throw Error(Code::kUnsupported,
                  "{}: its {} tables have version {}, and this release knows {}", database.name(),
                  part, version, steps.size())
          .with_hint("a later release has used this database: upgrade Headrace");
    }
    for (const Migration& step : steps.subspan(version)) {
      for (const std::string_view statement : step) transaction.execute(statement);
    }
    transaction.execute("UPDATE schema_versions SET version = $2 WHERE part = $1",
                        {part, steps.size()});
  });
}

}  // namespace headrace::db
