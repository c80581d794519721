#include "volume/gc.h"

#include <algorithm>

#include "base/text.h"
#include "volume/garbage.h"
#include "volume/partitioning.h"
#include "volume/pools/deletion.h"
#include "volume/purge.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr size_t kAtOnce = 256;
constexpr Duration kSettled = std::chrono::minutes(5);
// No grace is so short that an upload which is under way counts as abandoned.
constexpr Duration kLeastIdle = std::chrono::minutes(10);

template <typename Item, typename Visit>
void in_pages(const std::vector<Item>& items, const Visit& visit) {
  for (size_t at = 0; at < items.size(); at += kAtOnce) {
    check_interrupt();
    visit(std::span(items).subspan(at, std::min(kAtOnce, items.size() - at)));
  }
}

class Collector {
 public:
  Collector(Volume& volume, const GcOptions& options)
      : volume_(volume), options_(options), members_(volume.pool()->members()) {}

  Collected run() {
    members_.layout(Duration::zero());
    check_ownership(members_);
    if (!options_.is_dry_run) tidy_partitions(volume_.tables());
    const Repacked repacked = repack(volume_, {.age = std::min(options_.grace, kSettled),
                                               .is_thorough = options_.compacts,
                                               .is_dry_run = options_.is_dry_run});
    done_.moved_bytes = repacked.bytes;
    done_.problems = repacked.problems;
    Garbage garbage;
    for (bool goes_on = true; goes_on;) {
      garbage = {};
      garbage = find_garbage(volume_, options_.grace, options_.most_in_a_round);
      const uint64_t before = deleted();
      options_.is_dry_run ? count(garbage) : clear(garbage);
      goes_on = garbage.has_more && !options_.is_dry_run && deleted() > before;
    }
    done_.pinned_inodes = garbage.pinned_inodes;
    done_.strangers = garbage.strangers;
    if (garbage.miscounted > 0) {
      done_.problems.push_back(fmt::format("kept {} that files use against what the counts say",
                                           counted(garbage.miscounted, "object")));
    }
    for (const auto& [member, failure] : garbage.presence.failures)
      done_.problems.push_back(fmt::format("left out a member: {}", failure.what()));
    const std::shared_ptr<const Layout> layout = members_.layout();
    for (const MemberSpec* member : layout->members()) {
      if (!up_.contains(member->id)) continue;
      const Place& folder = members_.open(*member).folder();
      folder.store->clear_abandoned(folder.key, std::max(options_.grace, kLeastIdle));
    }
    return done_;
  }

 private:
  uint64_t deleted() const { return done_.inodes + done_.objects + done_.orphans; }

  void count(const Garbage& garbage) {
    done_.sessions = garbage.dead_sessions.size();
    done_.inodes = garbage.inodes.size();
    done_.objects = garbage.objects.size();
    done_.orphans = garbage.orphans.size();
    for (const Garbage::Dropped& object : garbage.objects) done_.freed_bytes += object.pool_bytes;
    for (const Stored& orphan : garbage.orphans) done_.freed_bytes += orphan.size;
  }

  void clear(const Garbage& garbage) {
    up_ = garbage.presence.up;
    if (!garbage.inodes.empty()) await_pins(volume_, garbage.last_removed_ms, options_.settling);
    check_ownership(members_);
    for (const SessionRow& session : garbage.dead_sessions) end_session(session);
    const Purged purged = purge(volume_, garbage.inodes, garbage.last_removed_ms);
    done_.inodes += purged.inodes;
    std::vector<Id> objects;
    objects.reserve(garbage.objects.size());
    for (const Garbage::Dropped& object : garbage.objects) objects.push_back(object.id);
    if (options_.grace < milliseconds(1))
      objects.insert(objects.end(), purged.objects.begin(), purged.objects.end());
    in_pages(garbage.orphans, [&](std::span<const Stored> page) {
      const std::vector<Stored> orphans = confirm_orphans(members_, page, up_);
      delete_stored(orphans);
      done_.orphans += orphans.size();
    });
    // After those, since an object's row is what proves a stale shard of it to be one.
    in_pages(objects, [&](std::span<const Id> page) { delete_objects(page); });
  }

  // Unless it has spoken since.
  void end_session(const SessionRow& session) {
    bool has_ended = false;
    volume_.tables().transact({}, [&](Scope& scope) {
      has_ended = scope.range(0).execute(
                      "DELETE FROM @sessions WHERE id = $1 AND beat_ms = $2 AND lease_ms = $3",
                      {session.id, session.beat_ms, session.lease_ms}) == 1;
      if (has_ended) erase_session(scope, session.id);
    });
    done_.sessions += has_ended ? 1 : 0;
  }

  // The rows go first and durably, so that no crash of the database brings back a use of them. If
  // this process dies in between, the objects are orphans.
  void delete_objects(std::span<const Id> page) {
    const std::set<Id> ids(page.begin(), page.end());
    db::Rows rows;
    const auto work = [&](Scope& scope) {
      rows.clear();
      const std::set<Id> used = used_objects(scope, ids);
      std::map<size_t, std::vector<db::Value>> by_range;
      for (const Id id : ids) {
        if (!used.contains(id)) by_range[scope.tables().range_of(id).number].emplace_back(id);
      }
      const int64_t until_ms = scope.transaction().now_ms() - (options_.grace / milliseconds(1));
      for (auto& [range, values] : by_range) {
        std::string marks;
        for (size_t i = 1; i <= values.size(); ++i) marks += fmt::format(",${}", i);
        values.emplace_back(options_.grace < milliseconds(1) ? INT64_MAX : until_ms);
        std::ranges::move(
            scope.range(range).query(
                fmt::format(
                    "DELETE FROM @objects WHERE id IN ({}) AND live = 0 AND "
                    "dropped_ms <= ${} RETURNING id, size, is_foreign, location, version, sums",
                    marks.substr(1), values.size()),
                db::Values(values)),
            std::back_inserter(rows));
      }
    };
    volume_.tables().transact({}, work, db::Durability::kDurable);
    done_.objects += rows.size();
    std::vector<Stored> own;
    for (const db::Row& row : rows)
      std::ranges::copy(shards_of(object_of(row)), std::back_inserter(own));
    delete_stored(own);
  }

  void delete_stored(const std::vector<Stored>& shards) {
    done_.freed_bytes += delete_shards(members_, shards, up_);
  }

  Volume& volume_;
  const GcOptions& options_;
  const Members& members_;
  std::set<MemberId> up_;
  Collected done_;
};

}  // namespace

Collected collect_garbage(Volume& volume, const GcOptions& options) {
  return Collector(volume, options).run();
}

}  // namespace headrace::volume
