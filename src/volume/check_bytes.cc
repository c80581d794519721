// Extents, and the objects behind them.
#include "base/checksum.h"
#include "base/text.h"
#include "volume/checker.h"
#include "volume/pools/mender.h"
#include "volume/versions.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 256;
constexpr size_t kMostUses = 65536;
constexpr unsigned kReadsAtOnce = 8;
constexpr unsigned kSetsAtOnce = 3;
constexpr unsigned kLooksAtOnce = 32;

// Of one file's extents so far.
struct Tally {
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t end = 0;
  bool is_faulty = false;
};

// Empty if it is sound.
std::string fault_of(const db::Row& row, const Inode* file, const Tally& before,
                     const std::map<Id, Object>& objects) {
  const uint64_t at = row.integer(1);
  const uint64_t length = row.integer(2);
  const Id object = row.integer(3);
  const uint64_t start = row.integer(4);
  if (file == nullptr || !file->is_file()) return "belong to no file";
  if (at < before.end) return "overlap those before them";
  if (length == 0 || at > file->size || length > file->size - at) return "lie beyond its size";
  if (object == 0) {
    const bool is_sound = row.text(5).size() == length && crc32c(row.text(5)) == start;
    return is_sound ? "" : "fail their checksum in the catalog";
  }
  const auto found = objects.find(object);
  if (found == objects.end()) return fmt::format("are in object {}, which has no row", object);
  if (start > found->second.size || length > found->second.size - start)
    return fmt::format("go past the end of object {}", object);
  return "";
}

void check_tally(Look& look, Volume& volume, const Inode& file, const Tally& tally) {
  if (tally.count == file.extents && tally.bytes == file.stored_bytes) return;
  const Repair repair = [&volume, file, tally] {
    bool is_as_seen = false;
    volume.session().run({.taken = {file.id}}, [&](Edit& edit) {
      is_as_seen = edit.exists(file.id) && edit.take(file.id).version == file.version &&
                   edit.take(file.id).extents == file.extents;
      if (!is_as_seen) return;
      edit.change(file.id).extents = tally.count;
      edit.change(file.id).stored_bytes = tally.bytes;
    });
    return is_as_seen;
  };
  // The counts are all that keeps a lost row from reading as zeros.
  const bool may_lack_bytes = tally.bytes < file.stored_bytes && tally.bytes < file.size;
  look.add(may_lack_bytes ? "extent" : "count", file,
           fmt::format("has {} bytes in {}, and its inode says {} in {}", tally.bytes,
                       counted(tally.count, "extent"), file.stored_bytes, file.extents),
           may_lack_bytes || tally.is_faulty ? nullptr : repair);
}

struct Fault {
  std::string kind;
  std::string message;
};

std::optional<Fault> read_fault(const Pool& pool, const Object& object, Interval range) {
  try {
    for (uint64_t at = range.begin; at < range.end; at += kObjectBytes) {
      const uint64_t size = std::min(kObjectBytes, range.end - at);
      const Buffer bytes = pool.acquire(size);
      pool.read(object, at, {bytes.get(), size});
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled || may_pass(error)) throw;
    return Fault{"damaged", error.what()};
  }
}

bool is_in_cache(const Object& object) {
  return !object.is_foreign && object.version.starts_with('@');
}

std::optional<Fault> place_fault(const Pool& pool, const Object& object) {
  if (!object.is_foreign && shards_of(object).empty())
    return Fault{"object", fmt::format("the location of object {} is damaged", object.id)};
  const Place place = pool.place_of(object);
  const std::optional<ObjectInfo> found = place.stat();
  if (!found) return Fault{"missing", fmt::format("{} is missing", place.key)};
  if (object.is_foreign && (found->version != object.version || found->size != object.size))
    return Fault{"changed", fmt::format("{} has changed since it was attached", place.key)};
  if (found->size == object.size) return std::nullopt;
  return Fault{"damaged", fmt::format("{} has {} bytes, and was written with {}", place.key,
                                      found->size, object.size)};
}

// The uses are read after the fault was seen, so an object that was rightly deleted has none.
void name_users(Checker& checker, const Object& object, const Fault& fault, bool is_partial,
                const std::set<Id>* files) {
  std::map<Id, Fault> affected;
  for (const auto& [inode, extent] : checker.volume.tables().get(
           [&](Scope& scope) { return read_uses(scope, object.id, kMostUses); })) {
    if (affected.contains(inode) || (files != nullptr && !files->contains(inode))) continue;
    const auto own = is_partial ? read_fault(*checker.volume.pool(), object,
                                             {extent.start, extent.start + extent.length})
                                : fault;
    if (own) affected.emplace(inode, *own);
  }
  checker.look([&](Look& look) {
    std::set<Id> users;
    for (const Use& use : read_uses(look.scope, object.id, kMostUses)) users.insert(use.inode);
    for (const auto& [id, own] : affected) {
      const Inode* file = users.contains(id) ? look.ancestry.find(id) : nullptr;
      // A refresh puts into the trash what has gone at its source.
      if (file != nullptr && (!object.is_foreign || is_lasting(*file)))
        look.add(own.kind, *file, own.message);
    }
  });
}

// Reports the shards that are missing or wrong on members that answer. Returns whether it is sound.
bool judge_shards(Checker& checker, const Object& object, const SetFindings& findings,
                  const std::set<Id>* files) {
  Mender& mender = *checker.mender;
  const Damage damage = damage_in(object, findings);
  if (damage.empty() && findings.is_readable) return true;
  checker.volume.tables().transact({}, [&](Scope& scope) { record_damage(scope, damage); });
  bool is_repaired = false;
  try {
    is_repaired = checker.options.repairs && mender.mend(object.id, true) == Mended::kDone;
  } catch (const Error& error) {
    if (error.code() != Code::kCorrupt && error.code() != Code::kIo) throw;
  }
  const auto report = [&](const std::string& message) {
    checker.look([&](Look& look) { look.add("shard", 0, message, [=] { return is_repaired; }); });
  };
  std::string cause;
  for (const std::optional<Error>& fault : findings.faults) {
    if (!fault || !is_damage(*fault)) continue;
    cause = fmt::format(": {}", fault->what());
    if (findings.is_readable) report(fault->what());
  }
  if (findings.is_readable) return false;
  if (is_repaired) {
    report(fmt::format("object {} is not where its row says", object.id));
    return false;
  }
  if (is_in_cache(object)) {
    name_users(checker, object,
               {"cached", "is only in the write cache " + object.version.substr(1)}, false, files);
    return false;
  }
  const std::string message =
      fmt::format("object {} has {} of the {} that it needs{}", object.id, findings.sound(),
                  counted(Placement::decode(object.version).scheme.data, "sound shard"), cause);
  name_users(checker, object, {"missing", message},
             findings.read_bytes > 0 && mender.situation().presence.failures.empty(), files);
  return false;
}

// Of a volume that has several members, or those in write caches.
void check_sets(Checker& checker, const std::vector<Object>& objects, const std::set<Id>* files,
                std::set<Id>& sound) {
  if (!checker.mender) {
    checker.mender = std::make_shared<Mender>(
        checker.volume, checker.options.repairs ? Patience::kNone : Patience::kWatching);
  }
  const bool reads = checker.options.reads_data;
  std::vector<std::optional<SetFindings>> found(objects.size());
  parallel_for(objects.size(), reads ? kSetsAtOnce : kLooksAtOnce, [&](size_t index) {
    found[index] = checker.mender->examine(objects[index], reads);
  });
  for (size_t index = 0; const std::optional<SetFindings>& findings : found) {
    const Object& object = objects[index++];
    checker.done.read_bytes += findings ? findings->read_bytes : 0;
    if (!findings || judge_shards(checker, object, *findings, files)) sound.insert(object.id);
  }
}

}  // namespace

std::set<Id> check_extents(Look& look, Volume& volume, const std::map<Id, Inode>& inodes,
                           Interval ids) {
  std::map<Id, Tally> tallies;
  std::set<Id> all;
  const RangeRows rows = look.scope.at(ids.begin);
  for (int64_t after_inode = ids.begin, after_at = INT64_MIN;;) {
    const db::Rows page = rows.query(
        "SELECT inode, at, length, object, start, bytes FROM @extents "
        "WHERE (inode, at) > ($1, $2) AND inode < $3 ORDER BY inode, at LIMIT $4",
        {after_inode, after_at, ids.end, kPage});
    std::set<Id> used;
    for (const db::Row& row : page) used.insert(row.integer(3));
    used.erase(0);
    const std::map<Id, Object> objects = read_objects(look.scope, used);
    all.merge(used);
    for (const db::Row& row : page) {
      const Id id = row.integer(0);
      Tally& tally = tallies[id];
      const std::string fault =
          fault_of(row, inodes.contains(id) ? &inodes.at(id) : nullptr, tally, objects);
      if (!fault.empty() && !std::exchange(tally.is_faulty, true))
        look.add("extent", id, fmt::format("the bytes from {} on {}", row.integer(1), fault));
      ++tally.count;
      tally.bytes += row.integer(2);
      tally.end = static_cast<uint64_t>(row.integer(1)) + row.integer(2);
    }
    if (page.size() < kPage) break;
    after_inode = page.back().integer(0);
    after_at = page.back().integer(1);
  }
  for (const auto& [id, inode] : inodes) check_tally(look, volume, inode, tallies[id]);
  return all;
}

std::set<Id> check_stored(Checker& checker, const std::set<Id>& objects,
                          const std::set<Id>* files) {
  const Pool& pool = *checker.volume.pool();
  const bool reads = checker.options.reads_data;
  std::vector<Object> used = checker.volume.tables().get([&](Scope& scope) {
    std::vector<Object> rows;
    for (auto& [id, object] : read_objects(scope, used_objects(scope, objects)))
      rows.push_back(std::move(object));
    return rows;
  });
  checker.done.objects += used.size();
  std::set<Id> sound;
  const bool is_plain = pool.members().layout(kLayoutLife)->is_plain();
  const auto sets = std::ranges::partition(used, [&](const Object& one) {
    return !is_in_cache(one) && (is_plain || shards_of(one).empty());
  });
  if (!sets.empty()) check_sets(checker, {sets.begin(), sets.end()}, files, sound);
  used.erase(sets.begin(), sets.end());
  std::vector<std::optional<Fault>> misplaced(used.size());
  std::vector<std::optional<Fault>> unreadable(used.size());
  parallel_for(used.size(), reads ? kReadsAtOnce : kLooksAtOnce, [&](size_t index) {
    misplaced[index] = place_fault(pool, used[index]);
    if (reads && !misplaced[index])
      unreadable[index] = read_fault(pool, used[index], {0, used[index].size});
  });
  for (size_t index = 0; index < used.size(); ++index) {
    const bool is_there = !misplaced[index];
    if (reads && is_there) checker.done.read_bytes += used[index].size;
    if (const auto& fault = is_there ? unreadable[index] : misplaced[index]) {
      name_users(checker, used[index], *fault, is_there && !used[index].is_foreign, files);
    } else {
      sound.insert(used[index].id);
    }
  }
  return sound;
}

}  // namespace headrace::volume
