#include "volume/pools/lifecycle.h"

#include "base/text.h"
#include "store/capacity.h"
#include "volume/pools/holds.h"
#include "volume/pools/object_scan.h"
#include "volume/pools/rules.h"
#include "volume/tree_walk.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

// An object with more is judged by these.
constexpr size_t kMostUses = 8192;
constexpr size_t kMostCandidates = 1 << 18;

struct Heat {
  int64_t read_ms = 0;
  uint64_t read_bytes = 0;
};

struct Fill {
  double used = 0;
  double total = 0;  // 0 if it is not known.

  double fullness() const { return total > 0 ? used / total : 0; }
};

// For making room, the longest unused first.
struct Candidate {
  int64_t used_ms = 0;
  Id id = 0;
  Heat heat;

  std::pair<int64_t, Id> rank() const { return {used_ms, id}; }
};

class Lifecycle {
 public:
  Lifecycle(Volume& volume, const Mender& mender, const LifecycleOptions& options)
      : volume_(volume),
        mender_(mender),
        layout_(*mender.situation().layout),
        options_(options),
        pacer_(options.bytes_per_second),
        fills_(layout_.pools.size()) {}

  Tended run() {
    now_ms_ = volume_.tables().get([](Scope& scope) { return scope.transaction().now_ms(); });
    if (!options_.is_dry_run) begin_heat(volume_.tables(), false);
    heat_since_ms_ = volume_.tables().get(read_heat_start).value_or(now_ms_);
    measure_pools();
    recall_held();
    if (options_.only_recalls) return done_;
    Id after = 0;
    scan_objects(volume_.tables(), [&](const std::vector<Placed>& page) {
      std::map<Id, Heat> heat = read_heat(std::exchange(after, page.back().id), page);
      for (const Placed& object : page) {
        if (object.is_used && object.placement.cache.empty() && !done_.is_cut_short)
          judge(object, heat[object.id]);
      }
      return !done_.is_cut_short;
    });
    std::ranges::sort_heap(candidates_, {}, &Candidate::rank);
    for (const Candidate& candidate : candidates_) make_room(candidate);
    return done_;
  }

 private:
  struct Verdict {
    size_t pool = 0;
    size_t pool_for_room = 0;
    int64_t used_ms = 0;
    std::string path;
  };

  size_t index_of(const Placement& placement) const {
    return &placement.pool_in(layout_) - layout_.pools.data();
  }

  void measure_pools() {
    if (std::ranges::none_of(layout_.rules,
                             [](const SinkRule& rule) { return rule.fuller_than > 0; }))
      return;
    scan_objects(volume_.tables(), [&](const std::vector<Placed>& page) {
      for (const Placed& object : page)
        fills_[index_of(object.placement)].used += static_cast<double>(object.stored_bytes());
      return true;
    });
    for (size_t index = 0; index < fills_.size(); ++index) {
      const PoolSpec& pool = layout_.pools[index];
      fills_[index].total = static_cast<double>(pool.capacity_bytes);
      if (pool.capacity_bytes == 0) fills_[index] = ask_members(pool);
    }
  }

  Fill ask_members(const PoolSpec& pool) const {
    Fill fill;
    for (const MemberSpec& member : pool.members) {
      if (!member.is_active() || !mender_.situation().is_up(member.id)) continue;
      const auto capacity = capacity_of(volume_.pool()->members().open(member).folder());
      if (!capacity) return {};
      fill.total += static_cast<double>(capacity->total_bytes);
      fill.used += static_cast<double>(capacity->total_bytes - capacity->free_bytes);
    }
    return fill;
  }

  // It also drops the rows of objects that have gone.
  std::map<Id, Heat> read_heat(Id after, const std::vector<Placed>& page) const {
    const Tables& tables = volume_.tables();
    std::map<Id, Heat> heat;
    std::vector<db::Value> gone;
    for (const db::Row& row : tables.get([&](Scope& scope) {
           return scope.transaction().query(
               "SELECT object, read_ms, read_bytes FROM volume_heat "
               "WHERE volume = $1 AND object > $2 AND object <= $3",
               {tables.volume(), after, page.back().id});
         })) {
      const Id id = row.integer(0);
      heat[id] = {row.integer(1), static_cast<uint64_t>(row.integer(2))};
      if (!std::ranges::binary_search(page, id, {}, &Placed::id)) gone.emplace_back(id);
    }
    if (gone.empty() || options_.is_dry_run) return heat;
    tables.transact({}, [&](Scope& scope) {
      scope.transaction().query_in("DELETE FROM volume_heat WHERE volume = $1 AND object",
                                   {tables.volume()}, db::Values(gone));
    });
    return heat;
  }

  bool is_warm(uint64_t size, const Heat& heat) const {
    return milliseconds(now_ms_ - heat.read_ms) < layout_.pace.warm_for &&
           static_cast<double>(heat.read_bytes) >=
               layout_.pace.warm_reads * static_cast<double>(size);
  }

  // For what has come there since the holds were read. Its parents must lead to the root.
  bool is_below_a_hold(Ancestry& ancestry, Id id) const {
    for (; !held_.tops.contains(id); id = ancestry.find(id)->parent) {
      if (id == kRoot) return false;
    }
    return true;
  }

  Verdict verdict_on(Id object, uint64_t size, size_t pool, const Heat& heat) const {
    return volume_.tables().get([&](Scope& scope) {
      std::set<Id> files;
      for (const Use& use : read_uses(scope, object, kMostUses)) files.insert(use.inode);
      Ancestry ancestry(scope);
      ancestry.fetch(files);
      Verdict verdict{files.empty() ? 0 : kMostPools, files.empty() ? 0 : kMostPools, heat.read_ms};
      for (const Id id : files) {
        const Inode* const file = ancestry.find(id);
        const int64_t written_ms =
            file == nullptr ? now_ms_ : static_cast<int64_t>(file->version / 1'000'000);
        verdict.used_ms = std::max(verdict.used_ms, written_ms);
        const auto before = [&](int64_t ms) {
          return milliseconds(std::max<int64_t>(now_ms_ - ms, 0));
        };
        const FileFacts facts{file == nullptr ? std::nullopt : ancestry.path_of(*file),
                              before(written_ms),
                              before(std::max({written_ms, heat.read_ms, heat_since_ms_}))};
        const bool warm = is_warm(size, heat);
        verdict.pool = std::min(verdict.pool, pool_for(layout_, facts, 0, warm));
        verdict.pool_for_room = std::min(verdict.pool_for_room,
                                         pool_for(layout_, facts, fills_[pool].fullness(), warm));
        if (facts.path && is_below_a_hold(ancestry, id)) verdict.pool = verdict.pool_for_room = 0;
        if (verdict.path.empty()) verdict.path = facts.path.value_or("");
      }
      return verdict;
    });
  }

  void shift(Id id, size_t to, std::string_view why, const std::string& path) {
    const std::optional<Object> object = mender_.row_of(id);
    if (!object || object->is_foreign || done_.is_cut_short) return;
    const Placed placed{id, object->size, true, Placement::decode(object->version)};
    const size_t from = index_of(placed.placement);
    if (from == to || !placed.placement.cache.empty()) return;
    const PoolSpec& target = layout_.pools[to];
    const uint64_t before = done_.objects;
    done_.attempt(target.name, object->size, [&] {
      if (options_.is_dry_run) return Mended::kDone;
      done_.is_cut_short = volume_.pool()->members().layout(Duration::zero()).get() != &layout_;
      if (done_.is_cut_short) return Mended::kUnchanged;
      Plan plan = plan_for(mender_.situation(), id, placed.placement, &target);
      const bool is_archived = !layout_.pools[from].storage_class.empty();
      plan.is_like_write = to == 0 && (is_archived || held_.objects.contains(id));
      if (plan.targets.size() <
          (plan.is_like_write ? target.least_shards() : target.scheme.shards()))
        throw Error(Code::kIo, "too few members of the pool {} answer", quote(target.name));
      // A restore may take longer than the hold or the heat that has asked for it.
      if (to == 0 && is_archived) set_demand(volume_.tables(), id, true);
      if (!target.storage_class.empty()) set_demand(volume_.tables(), id, false);
      const Mended mended = mender_.carry_out(*object, plan, pacer_.step_bytes());
      if (mended == Mended::kDone) pacer_.spend(object->size);
      return mended;
    });
    if (done_.objects == before) return;
    fills_[from].used -= static_cast<double>(placed.stored_bytes());
    fills_[to].used +=
        static_cast<double>(object->size * target.scheme.shards()) / target.scheme.data;
    if (options_.report)
      options_.report({id, object->size, layout_.pools[from].name, target.name, why, path});
  }

  void raise(const Placed& object, std::string_view why) {
    shift(object.id, 0, why, options_.report ? verdict_on(object.id, object.size, 0, {}).path : "");
  }

  void recall_held() {
    held_ = read_held(volume_);
    if (held_.objects.empty()) return;
    scan_objects(volume_.tables(), [&](const std::vector<Placed>& page) {
      for (const Placed& object : page) {
        if (held_.objects.contains(object.id) && index_of(object.placement) > 0)
          raise(object, "held");
      }
      return !done_.is_cut_short;
    });
  }

  void sink(Id id, size_t to, std::string_view why, const std::string& path) {
    if (options_.has_news && options_.has_news()) recall_held();
    if (!held_.objects.contains(id)) shift(id, to, why, path);
  }

  // What would only sink again stays where it is, unless it cannot be read there.
  bool has_room_on_top() const {
    return std::ranges::none_of(layout_.rules, [&](const SinkRule& rule) {
      return rule.fuller_than > 0 && fills_[0].fullness() > 0.95 * rule.fuller_than;
    });
  }

  void judge(const Placed& object, const Heat& heat) {
    if (held_.objects.contains(object.id)) return;
    const size_t pool = index_of(object.placement);
    const bool is_archived = !layout_.pools[pool].storage_class.empty();
    if ((is_archived && heat.read_bytes >= kDemandBytes) ||
        (pool > 0 && is_warm(object.size, heat) && (is_archived || has_room_on_top()))) {
      raise(object, "warm");
      return;
    }
    if (layout_.rules.empty() || pool + 1 == layout_.pools.size()) return;
    const Verdict verdict = verdict_on(object.id, object.size, pool, heat);
    if (verdict.pool > pool) {
      sink(object.id, verdict.pool, "rule", verdict.path);
    } else if (verdict.pool_for_room > pool) {
      candidates_.push_back({verdict.used_ms, object.id, heat});
      std::ranges::push_heap(candidates_, {}, &Candidate::rank);
      if (candidates_.size() <= kMostCandidates) return;
      std::ranges::pop_heap(candidates_, {}, &Candidate::rank);
      candidates_.pop_back();
    }
  }

  void make_room(const Candidate& candidate) {
    const std::optional<Object> object =
        !done_.is_cut_short ? mender_.row_of(candidate.id) : std::nullopt;
    if (!object) return;
    const size_t pool = index_of(Placement::decode(object->version));
    const Verdict verdict = verdict_on(object->id, object->size, pool, candidate.heat);
    if (verdict.pool_for_room > pool) sink(object->id, verdict.pool_for_room, "full", verdict.path);
  }

  Volume& volume_;
  const Mender& mender_;
  const Layout& layout_;
  const LifecycleOptions& options_;
  Pacer pacer_;
  std::vector<Fill> fills_;
  int64_t now_ms_ = 0;
  int64_t heat_since_ms_ = 0;
  Held held_;
  std::vector<Candidate> candidates_;  // A heap.
  Tended done_;
};

}  // namespace

Tended run_lifecycle(Volume& volume, const Mender& mender, const LifecycleOptions& options) {
  if (mender.situation().layout->pools.size() < 2) return {};
  return Lifecycle(volume, mender, options).run();
}

}  // namespace headrace::volume
