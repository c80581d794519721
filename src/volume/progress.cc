#include "volume/progress.h"

#include <charconv>

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "store/set/errands.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestAsking = std::chrono::seconds(4);

int64_t read_progress(const Description& volume, const Place& folder) {
  std::string text;
  for (int attempts = 1;; ++attempts) {
    try {
      text = progress_file(folder).read(kKiB);
      break;
    } catch (const Error& error) {
      if (error.code() == Code::kNotFound) return 0;
      if (error.code() != Code::kChanged || attempts == 10) throw;
    }
  }
  int64_t marked = 0;
  if (text.starts_with(volume.tenure + " "))
    std::from_chars(text.data() + volume.tenure.size() + 1, text.data() + text.size(), marked);
  return marked;
}

using Ask = std::function<void(MemberId, const Place& folder)>;

// `ask` must own what it uses. A lone member is waited for as long as its store tries.
Presence ask_members(const Members& members, const Layout& layout, bool wants_all, const Ask& ask) {
  const std::vector<const MemberSpec*> specs = layout.members();
  std::vector<SetMember*> opened;
  std::vector<MemberId> ids;
  for (const MemberSpec* spec : specs) {
    opened.push_back(&members.open(*spec));
    ids.push_back(spec->id);
  }
  if (ids.size() == 1 && !wants_all) {
    ask(ids[0], opened[0]->folder());
    return {{ids[0]}};
  }
  const auto failures = ask_all(
      opened, kLongestAsking, [ask, ids, opened](size_t at) { ask(ids[at], opened[at]->folder()); },
      wants_all ? kNever : (ids.size() / 2) + 1);
  Presence presence;
  for (size_t at = 0; const std::optional<Error>& failure : failures) {
    if (failure) presence.failures.emplace(ids[at], *failure);
    if (!failure) presence.up.insert(ids[at]);
    ++at;
  }
  return presence;
}

}  // namespace

Place progress_file(const Place& folder) { return folder / "progress"; }

void mark_progress(const Members& members) {
  db::Rows rows;
  members.tables().transact({}, [&](Scope& scope) {
    rows = scope.transaction().query(
        "UPDATE volumes SET progress = progress + 1 WHERE id = $1 AND is_ready = 1 RETURNING "
        "progress",
        {members.volume().id});
  });
  if (rows.empty()) return;
  const auto mark = [volume = members.volume(), count = rows[0].integer(0)](MemberId id,
                                                                            const Place& folder) {
    check_marks(volume, id, folder, read_marks(folder));
    progress_file(folder).write(fmt::format("{} {}\n", volume.tenure, count));
  };
  ask_members(members, *members.layout(), false, mark);
}

Presence call_roll(const Members& members, const Layout& layout) {
  return ask_members(members, layout, true,
                     [volume = members.volume()](MemberId id, const Place& folder) {
                       check_marks(volume, id, folder, read_marks(folder));
                     });
}

void check_ownership(const Members& members) {
  struct Seen {
    std::mutex mutex;
    int64_t progress = 0;
    std::set<MemberId> taken;  // By another catalog.
  };
  const auto seen = std::make_shared<Seen>();
  const auto look = [seen, volume = members.volume()](MemberId id, const Place& folder) {
    const Marks marks = read_marks(folder);
    if (marks.tenure && marks.tenure != volume.tenure + "\n") {
      const std::lock_guard lock(seen->mutex);
      seen->taken.insert(id);
    }
    check_marks(volume, id, folder, marks);
    const int64_t progress = read_progress(volume, folder);
    const std::lock_guard lock(seen->mutex);
    seen->progress = std::max(seen->progress, progress);
  };
  const Presence presence = ask_members(members, *members.layout(), false, look);
  std::unique_lock lock(seen->mutex);
  if (presence.up.size() <= seen->taken.size()) {
    throw Error(seen->taken.empty() ? presence.failures.begin()->second
                                    : presence.failures.at(*seen->taken.begin()));
  }
  const int64_t marked = seen->progress;
  lock.unlock();
  if (marked == 0) return;
  const Tables& tables = members.tables();
  const db::Rows rows = tables.get([&](Scope& scope) {
    return scope.transaction().query("SELECT progress FROM volumes WHERE id = $1",
                                     {tables.volume()});
  });
  if (!rows.empty() && rows[0].integer(0) >= marked) return;
  throw Error(Code::kDenied,
              "{}: is an old copy of the catalog: the pool of the volume {} has later objects",
              tables.database().name(), quote(tables.name()))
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
