#include "volume/repack.h"

#include <algorithm>

#include "volume/survey.h"
#include "volume/versions.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 256;
constexpr size_t kMostProblems = 100;
// An object with more is left as it is.
constexpr size_t kMostUses = 65536;
constexpr size_t kLeastSeams = 16;

// Of uses in the order of their starts: each byte once.
uint64_t covered_bytes(const std::vector<Use>& uses) {
  uint64_t bytes = 0;
  uint64_t end = 0;
  for (const auto& [inode, extent] : uses) {
    const uint64_t begin = std::max(end, extent.start);
    end = std::max(end, extent.start + extent.length);
    bytes += end - begin;
  }
  return bytes;
}

// Moving bytes that another extent uses too would store them twice.
void leave_shared(Scope& scope, Extents& extents) {
  std::set<Id> ids;
  for (const Extent& extent : extents) ids.insert(extent.object);
  std::set<Id> untouchable;
  std::set<std::pair<Id, uint64_t>> shared;
  for (const auto& [id, object] : read_objects(scope, ids)) {
    const std::vector<Use> uses = read_uses(scope, id, kMostUses);
    if (object.is_foreign || uses.size() > kMostUses) untouchable.insert(id);
    uint64_t reach = 0;
    for (size_t i = 0; i < uses.size(); ++i) {
      const Extent& extent = uses[i].extent;
      const uint64_t end = extent.start + extent.length;
      if (extent.start < reach || (i + 1 < uses.size() && uses[i + 1].extent.start < end))
        shared.emplace(id, extent.start);
      reach = std::max(reach, end);
    }
  }
  std::erase_if(extents, [&](const Extent& extent) {
    return untouchable.contains(extent.object) || shared.contains({extent.object, extent.start});
  });
}

class Repacker {
 public:
  Repacker(Volume& volume, const RepackOptions& options)
      : tables_(volume.tables()),
        options_(options),
        settled_ns_(now_ns() - (options.age / std::chrono::nanoseconds(1))),
        mover_(volume) {}

  Repacked run() {
    try {
      if (options_.is_thorough) join_extents();
      // What follows must see where those bytes have gone.
      mover_.finish();
      pack_objects();
      for (const Range& range : tables_.ranges()) pack_inline(range);
      const uint64_t moved = mover_.finish();
      if (!options_.is_dry_run) done_.bytes = moved;
    } catch (const Error& error) {
      // Garbage collection must go on, to make room.
      const int number = error.errno_value();
      if (number != ENOSPC && number != EDQUOT && number != EHOSTDOWN) throw;
      done_ = {0, {fmt::format("cannot pack: {}", error.what())}};
    }
    return done_;
  }

 private:
  void around_damage(const std::function<void()>& step) {
    check_interrupt();
    try {
      step();
    } catch (const Error& error) {
      if (error.code() != Code::kCorrupt) throw;
      if (done_.problems.size() < kMostProblems) done_.problems.emplace_back(error.what());
    }
  }

  bool is_settled(const Inode& file) const {
    return options_.age == Duration::zero() || file.changed_ns <= settled_ns_;
  }

  void move(const Move& wanted) {
    if (wanted.extents.empty()) return;
    move_lone_object();
    for (const Extent& extent : wanted.extents) done_.bytes += extent.length;
    if (!options_.is_dry_run) mover_.add(wanted);
  }

  void move(const std::vector<Use>& uses) {
    for (const Use& use : uses) done_.bytes += use.extent.length;
    if (!options_.is_dry_run) around_damage([&] { mover_.add(uses); });
  }

  // One small object by itself would only become another.
  void move_lone_object() {
    has_company_ = true;
    if (!lone_.empty()) move(std::exchange(lone_, {}));
  }

  void pack_inline(const Range& range) {
    for (int64_t after_inode = 0, after_at = -1;;) {
      db::Rows page;
      std::map<Id, Inode> files;
      tables_.read([&](Scope& scope) {
        page = scope.range(range.number)
                   .query(
                       "SELECT inode, at, length FROM @extents WHERE object = 0 AND length > 4096 "
                       "AND (inode, at) > ($1, $2) ORDER BY inode, at LIMIT $3",
                       {after_inode, after_at, kPage});
        std::set<Id> ids;
        for (const db::Row& row : page) ids.insert(row.integer(0));
        files = read_bare_inodes(scope, ids);
      });
      if (page.empty()) return;
      after_inode = page.back().integer(0);
      after_at = page.back().integer(1);
      std::map<Id, std::vector<uint64_t>> offsets;
      for (const db::Row& row : page) offsets[row.integer(0)].push_back(row.integer(1));
      for (const auto& [id, file] : files) {
        if (is_lasting(file) && is_settled(file)) pack_inline_of(id, offsets[id]);
      }
    }
  }

  void pack_inline_of(Id file, const std::vector<uint64_t>& offsets) {
    around_damage([&] {
      move(tables_.get([&](Scope& scope) {
        Move wanted{file};
        for (const uint64_t at : offsets) {
          const Extents there = read_extents(scope, file, {at, at + 1});
          if (!there.empty() && there[0].at == at && there[0].object == 0)
            wanted.extents.push_back(there[0]);
        }
        return wanted;
      }));
    });
  }

  void pack_objects() {
    has_company_ = false;
    const char* query =
        options_.is_thorough
            ? "SELECT id, size, live, is_foreign FROM @objects WHERE id > $1 "
              "ORDER BY id LIMIT $2"
            : "SELECT id, size, live, is_foreign FROM @objects WHERE is_foreign = 0 "
              "AND size < 1048576 AND id > $1 ORDER BY id LIMIT $2";
    scan_rows(tables_, query, kPage, [&](const db::Rows& page) {
      for (const db::Row& row : page) {
        const uint64_t size = row.integer(1);
        const int64_t live = row.integer(2);
        // Clones count their bytes again, so only the uses tell how much is dead.
        if (live > 0 && row.integer(3) == 0 && (size < kMiB || live % size != 0))
          pack_object(row.integer(0), size);
      }
    });
  }

  void pack_object(Id object, uint64_t size) {
    std::vector<Use> uses = tables_.get([&](Scope& scope) {
      std::vector<Use> found = read_uses(scope, object, kMostUses);
      std::set<Id> ids;
      for (const Use& use : found) ids.insert(use.inode);
      const std::map<Id, Inode> files = read_bare_inodes(scope, ids);
      const bool is_worth_it =
          found.size() <= kMostUses &&
          std::ranges::any_of(files, [](const auto& file) { return is_lasting(file.second); }) &&
          std::ranges::all_of(files, [&](const auto& file) { return is_settled(file.second); });
      if (!is_worth_it) found.clear();
      return found;
    });
    const bool is_mostly_dead = 2 * covered_bytes(uses) < size;
    if (uses.empty() || (size >= kMiB && !is_mostly_dead)) return;
    if (!is_mostly_dead && !has_company_ && lone_.empty()) {
      lone_ = std::move(uses);
      return;
    }
    move_lone_object();
    move(uses);
  }

  void join_extents() {
    constexpr size_t kInodesInPage = 8192;
    scan_rows(tables_,
              "SELECT id, extents, stored, links, changed_ns FROM @inodes WHERE id > $1 "
              "ORDER BY id LIMIT $2",
              kInodesInPage, [&](const db::Rows& page) {
                for (const db::Row& row : page) {
                  const uint64_t extents = row.integer(1);
                  if (extents > kLeastSeams + (row.integer(2) / (4 * kMiB)) && row.integer(3) > 0 &&
                      is_settled({.changed_ns = row.integer(4)})) {
                    around_damage([&] { join_extents_of(row.integer(0)); });
                  }
                }
              });
  }

  // An object's worth of the file at a time.
  void join_extents_of(Id file) {
    for (uint64_t at = 0; at != kNever;) {
      std::vector<Move> moves;
      at = tables_.get([&](Scope& scope) {
        moves.clear();
        const db::Rows next = scope.at(file).query(
            "SELECT at FROM @extents WHERE inode = $1 AND at >= $2 ORDER BY at LIMIT 1",
            {file, at});
        if (next.empty()) return kNever;
        const uint64_t begin = next[0].integer(0) / kObjectBytes * kObjectBytes;
        Extents extents = read_extents(scope, file, {begin, begin + kObjectBytes});
        if (extents.size() > kLeastSeams) {
          leave_shared(scope, extents);
          const ExtentMap window(ExtentMap(extents).within({begin, begin + kObjectBytes}));
          moves = crowded_parts(file, window, kLeastSeams);
        }
        return begin + kObjectBytes;
      });
      for (const Move& wanted : moves) move(wanted);
    }
  }

  const Tables& tables_;
  const RepackOptions& options_;
  int64_t settled_ns_;
  Mover mover_;
  std::vector<Use> lone_;
  bool has_company_ = false;
  Repacked done_;
};

}  // namespace

Repacked repack(Volume& volume, const RepackOptions& options) {
  return Repacker(volume, options).run();
}

}  // namespace headrace::volume
