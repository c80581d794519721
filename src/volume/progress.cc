#include "volume/progress.h"

#include <fmt/ranges.h>

#include <sstream>

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "base/workers.h"
#include "store/set/errands.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestAsking = std::chrono::seconds(4);

// By server.
using Progress = std::vector<int64_t>;

Progress read_progress(const Description& volume, const Place& folder) {
  std::string text;
  for (int attempts = 1;; ++attempts) {
    try {
      text = progress_file(folder).read(4 * kKiB);
      break;
    } catch (const Error& error) {
      if (error.code() == Code::kNotFound) return {};
      if (error.code() != Code::kChanged || attempts == 10) throw;
    }
  }
  std::istringstream words(text);
  std::string tenure;
  words >> tenure;
  Progress marked;
  for (int64_t count = 0; tenure == volume.tenure && words >> count;) marked.push_back(count);
  return marked;
}

void check_progress(const Tables& tables, size_t server, int64_t marked) {
  const PartitionMap& map =
      server < tables.map().servers.size() ? tables.map() : tables.partitions().current();
  const bool is_catalog = server == 0 || server >= map.servers.size();
  const db::Rows rows = tables.get([&](Scope& scope) {
    if (server == 0)
      return scope.transaction().query("SELECT progress FROM volumes WHERE id = $1",
                                       {tables.volume()});
    return is_catalog ? db::Rows()
                      : scope.on(server).query("SELECT progress FROM " + map.progress_table());
  });
  if (!rows.empty() && rows[0].integer(0) >= marked) return;
  throw Error(Code::kDenied,
              "{}: is an old copy of {}: the pool of the volume {} has later objects",
              (is_catalog ? tables.database() : *map.servers[server].database).name(),
              is_catalog ? "the catalog" : fmt::format("server {}", server), quote(tables.name()))
      .with_hint(
          "mount it with --read-only; or, if the original is lost, run `headrace volume set NAME "
          "--take-pool`");
}

// Does it for all servers but the catalog's at once, and passes over those that are silent.
void try_servers(size_t count, const std::function<void(size_t server)>& work) {
  if (count < 2) return;
  parallel_for(count - 1, static_cast<unsigned>(count - 1), [&](size_t index) {
    try {
      const TimeLimit limit(kLongestAsking / 2, "a server");
      work(index + 1);
    } catch (const Error& error) {
      if (error.code() == Code::kDenied || error.code() == Code::kCancelled) throw;
    }
  });
}

Progress furthest(Progress one, const Progress& other) {
  one.resize(std::max(one.size(), other.size()));
  for (size_t server = 0; server < other.size(); ++server)
    one[server] = std::max(one[server], other[server]);
  return one;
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

bool mark_progress(const Members& members) {
  db::Rows rows;
  members.tables().transact({}, [&](Scope& scope) {
    rows = scope.transaction().query(
        "UPDATE volumes SET progress = progress + 1 WHERE id = $1 AND is_ready = 1 RETURNING "
        "progress",
        {members.volume().id});
  });
  if (rows.empty()) return true;
  const PartitionMap& map = members.tables().map();
  Progress counts(map.servers.size());
  counts[0] = rows[0].integer(0);
  try_servers(counts.size(), [&](size_t server) {
    db::Rows counted;
    members.tables().transact({}, [&](Scope& scope) {
      counted = scope.on(server).query(fmt::format(
          "UPDATE {} SET progress = progress + 1 RETURNING progress", map.progress_table()));
    });
    counts[server] = counted.at(0).integer(0);
  });
  const auto mark = [volume = members.volume(), counts](MemberId id, const Place& folder) {
    check_marks(volume, id, folder, read_marks(folder));
    const Progress marked = furthest(counts, read_progress(volume, folder));
    progress_file(folder).write(fmt::format("{} {}\n", volume.tenure, fmt::join(marked, " ")));
  };
  const Presence presence = ask_members(members, *members.layout(), false, mark);
  return presence.up.size() > presence.failures.size() && std::ranges::count(counts, 0) == 0;
}

Presence call_roll(const Members& members, const Layout& layout) {
  return ask_members(members, layout, true,
                     [volume = members.volume()](MemberId id, const Place& folder) {
                       check_marks(volume, id, folder, read_marks(folder));
                     });
}

void check_ownership(const Members& members, SilentServer silent) {
  struct Seen {
    std::mutex mutex;
    Progress progress;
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
    const Progress progress = read_progress(volume, folder);
    const std::lock_guard lock(seen->mutex);
    seen->progress = furthest(seen->progress, progress);
  };
  const Presence presence = ask_members(members, *members.layout(), false, look);
  std::unique_lock lock(seen->mutex);
  if (presence.up.size() <= seen->taken.size()) {
    throw Error(seen->taken.empty() ? presence.failures.begin()->second
                                    : presence.failures.at(*seen->taken.begin()));
  }
  const Progress marked = seen->progress;
  lock.unlock();
  const auto check = [&](size_t server) {
    check_progress(members.tables(), server, marked[server]);
  };
  for (size_t server = 0; server < marked.size(); ++server) {
    if (server == 0 || silent == SilentServer::kAwait) check(server);
  }
  if (silent == SilentServer::kPassOver) try_servers(marked.size(), check);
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
