#include "volume/pools/repair.h"

#include "base/text.h"
#include "volume/garbage.h"
#include "volume/pools/deletion.h"
#include "volume/pools/object_scan.h"

namespace headrace::volume {
namespace {

constexpr size_t kMostQueued = 1 << 19;
constexpr size_t kMostProblems = 10;
constexpr unsigned kMostInARow = 100;
constexpr Duration kBetweenLooks = std::chrono::seconds(15);

struct Task {
  Need need = Need::kRepair;
  int margin = 0;
  Id id = 0;
  uint64_t size = 0;
  bool is_suspect = false;
  std::string pool;

  auto operator<=>(const Task&) const = default;
};

class Repairer {
 public:
  Repairer(Volume& volume, Mender& mender, std::optional<uint64_t> rate)
      : volume_(volume), members_(volume.pool()->members()), mender_(mender), rate_(rate) {}

  Repaired run() {
    while (work_off(find_tasks())) {
    }
    const std::shared_ptr<const Layout> layout = mender_.situation().layout;
    for (const PoolSpec& pool : layout->pools) {
      if (!std::ranges::all_of(pool.members, &MemberSpec::is_active)) {
        see_off_members();
        break;
      }
    }
    return done_;
  }

 private:
  // A heap, which lets go of the least urgent.
  std::vector<Task> find_tasks() {
    const Situation& situation = mender_.situation();
    std::set<Id> suspects;
    for (const auto& [object, member] : situation.damage) suspects.insert(object);
    std::vector<Task> tasks;
    scan_objects(volume_.tables(), [&](const std::vector<Placed>& page) {
      for (const Placed& object : page) {
        if (!object.placement.cache.empty()) continue;
        const Plan plan = plan_for(situation, object.id, object.placement);
        const bool is_suspect = suspects.erase(object.id) > 0;
        if (!is_suspect && (plan.need == Need::kNone || plan.margin < 0)) continue;
        tasks.push_back({is_suspect ? Need::kRepair : plan.need, plan.margin, object.id,
                         object.size, is_suspect, plan.target->name});
        std::ranges::push_heap(tasks);
        if (tasks.size() <= kMostQueued) continue;
        std::ranges::pop_heap(tasks);
        tasks.pop_back();
      }
      return true;
    });
    std::ranges::sort_heap(tasks);
    for (const Id deleted : suspects) tasks.push_back({.id = deleted, .is_suspect = true});
    return tasks;
  }

  // Returns whether there may be more.
  bool work_off(const std::vector<Task>& tasks) {
    const uint64_t before = done_.tended.objects;
    Clock::time_point looked_at = Clock::now();
    Pacer pacer(rate_.value_or(mender_.situation().layout->pace.bytes_per_second));
    for (const Task& task : tasks) {
      done_.tended.attempt(task.pool, task.size, [&] {
        pacer.spend(task.size);
        return mender_.mend(task.id, task.is_suspect, pacer.step_bytes());
      });
      if (since(looked_at) < kBetweenLooks &&
          members_.layout(kLayoutLife) == mender_.situation().layout)
        continue;
      const int64_t known = mender_.situation().fingerprint();
      mender_.reassess();
      if (mender_.situation().fingerprint() != known) return true;
      looked_at = Clock::now();
    }
    return tasks.size() >= kMostQueued && done_.tended.objects > before;
  }

  // Also of uploads that are not committed yet, which no row shows.
  bool is_empty(const MemberSpec& member) {
    const std::set<MemberId>& up = mender_.situation().presence.up;
    if (!up.contains(member.id)) return false;
    size_t left = 0;
    scan_member(member.id, members_.open(member).folder(), [&](const std::vector<Stored>& page) {
      const std::vector<Stored> orphans = confirm_orphans(members_, page, up);
      delete_shards(members_, orphans, up);
      left += page.size() - orphans.size();
    });
    return left == 0;
  }

  void see_off_members() {
    // Until then a writer may not know.
    const Clock::time_point known_at = Clock::now() + kLayoutLife + std::chrono::milliseconds(200);
    const std::shared_ptr<const Layout> before = mender_.situation().layout;
    std::set<MemberId> named;
    scan_objects(volume_.tables(), [&](const std::vector<Placed>& page) {
      for (const Placed& object : page)
        std::ranges::copy(object.placement.members(), std::inserter(named, named.end()));
      return true;
    });
    Layout after = *before;
    std::vector<MemberSpec> left;
    for (PoolSpec& pool : after.pools) {
      std::erase_if(pool.members, [&](const MemberSpec& member) {
        if (member.is_active()) return false;
        const bool is_lost = member.state == MemberState::kLost;
        if (!is_lost && !named.contains(member.id) && Clock::now() < known_at)
          sleep_interruptibly(-since(known_at));
        const bool leaves = !named.contains(member.id) && (is_lost || is_empty(member));
        if (leaves) left.push_back(member);
        done_.has_leavers = done_.has_leavers || !leaves;
        return leaves;
      });
    }
    if (left.empty()) return;
    std::erase_if(after.pools, [](const PoolSpec& pool) { return pool.members.empty(); });
    members_.replace(*before, after);
    for (const MemberSpec& member : left) {
      done_.removed.push_back(member.place);
      if (member.state != MemberState::kLost) clear_member(members_.open(member).folder());
    }
  }

  Volume& volume_;
  const Members& members_;
  Mender& mender_;
  std::optional<uint64_t> rate_;
  Repaired done_;
};

}  // namespace

void Tended::attempt(const std::string& pool, uint64_t size, const std::function<Mended()>& step) {
  unsigned& in_a_row = in_a_row_[pool];
  if (in_a_row >= kMostInARow) return;
  try {
    const Mended mended = step();
    objects += mended == Mended::kDone ? 1 : 0;
    bytes += mended == Mended::kDone ? size : 0;
    thawing += mended == Mended::kThawing ? 1 : 0;
    in_a_row = 0;
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled || error.code() == Code::kDenied) throw;
    ++failures;
    if (problems.size() < kMostProblems) problems.emplace_back(error.what());
    // Damage says nothing of the next object.
    in_a_row += error.code() == Code::kIo ? 1 : 0;
  }
}

Repaired repair_pools(Volume& volume, Mender& mender, std::optional<uint64_t> bytes_per_second) {
  check_ownership(volume.pool()->members());
  return Repairer(volume, mender, bytes_per_second).run();
}

Id scrub_some(Volume& volume, const Mender& mender, Id first, Duration time, Pacer& pacer) {
  const Clock::time_point start = Clock::now();
  Id next = 0;
  const auto visit = [&](const std::vector<Placed>& page) {
    for (const Placed& placed : page) {
      if (since(start) > time) {
        next = placed.id;
        return false;
      }
      if (!placed.is_used) continue;
      pacer.spend(placed.stored_bytes());
      const std::optional<Object> object = mender.row_of(placed.id);
      const Damage found = object ? damage_in(*object, mender.examine(*object, true)) : Damage();
      if (!found.empty())
        volume.tables().transact({}, [&](Scope& scope) { record_damage(scope, found); });
    }
    return true;
  };
  scan_objects(volume.tables(), visit, first);
  return next;
}

}  // namespace headrace::volume
