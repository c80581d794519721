#include "volume/progress.h"

#include <charconv>
#include "base/random.h"

#include "base/process.h"
#include "base/text.h"

namespace headrace::volume {

Place progress_file(const Place& folder) { return folder / "progress"; }

void mark_progress(const Tables& tables, const Description& volume, const Place& folder) {
  db::Rows rows;
  tables.transact({}, [&](Scope& scope) {
    rows = scope.transaction().query(
        "UPDATE volumes SET progress = progress + 1 WHERE id = $1 AND is_ready = 1 RETURNING "
        "progress",
        {volume.id});
  });
  if (!rows.empty())
    progress_file(folder).write(fmt::format("{} {}\n", volume.tenure, rows[0].integer(0)));
}

void check_ownership(const Tables& tables, const Description& volume, const Place& folder) {
  check_tenure(volume, folder);
  std::string text;
  for (int attempts = 1;; ++attempts) {
    try {
      text = progress_file(folder).read(kKiB);
      break;
    } catch (const Error& error) {
      if (error.code() == Code::kNotFound) return;
      if (error.code() != Code::kChanged || attempts == 10) throw;
    }
  }
  if (!text.starts_with(volume.tenure + " ")) return;
  int64_t marked = 0;
  std::from_chars(text.data() + volume.tenure.size() + 1, text.data() + text.size(), marked);
  const db::Rows rows = tables.get([&](Scope& scope) {
    return scope.transaction().query("SELECT progress FROM volumes WHERE id = $1", {volume.id});
  });
  if (!rows.empty() && rows[0].integer(0) >= marked) return;
  throw Error(Code::kDenied,
              "{}: is an old copy of the catalog: the pool of the volume {} has later objects",
              tables.database().name(), quote(volume.name))
      .with_hint(
          "mount it with --read-only; or, if the original is lost, run `headrace volume set NAME "
          "--take-pool`");
}

void take_pool(const Catalog& catalog, Description volume, const Opener& opener) {
  volume.tenure = random_id();
  catalog.tables_of(volume).transact({}, [&](Scope& scope) {
    scope.transaction().post("UPDATE volumes SET tenure = $2 WHERE id = $1",
                             {volume.id, volume.tenure});
  });
  skip_ids(catalog.tables_of(volume));
  catalog.publish(volume, opener);
}

// By a random count, since the same rows may be brought back twice.
void skip_ids(const Tables& tables) {
  constexpr uint64_t kLeast = uint64_t{1} << 32;
  const uint64_t count = kLeast + scale_to(derive(0, random_id()), 2 * kLeast);
  tables.transact({}, [&](Scope& scope) {
    for (const Range& range : tables.ranges())
      scope.range(range.number).post("UPDATE @counter SET next_id = next_id + $1", {count});
  });
}

}  // namespace headrace::volume
