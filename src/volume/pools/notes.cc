#include "volume/pools/notes.h"

#include "volume/pools/jobs.h"

namespace headrace::volume {
namespace {

constexpr size_t kMostNotes = 16384;
constexpr Duration kBetweenWrites = std::chrono::seconds(5);
// By then the object has most likely been committed.
constexpr Duration kCommitTime = std::chrono::seconds(8);

void write_heat(const Tables& tables, Id object, uint64_t bytes, bool replaces) {
  tables.transact({}, [&](const Scope& scope) {
    scope.transaction().post(
        fmt::format(
            "INSERT INTO volume_heat VALUES ($1, $2, $3, $4) ON CONFLICT (volume, object) DO {}",
            replaces ? "UPDATE SET read_ms = $3, read_bytes = $4" : "NOTHING"),
        {tables.volume(), object, scope.transaction().now_ms(), bytes});
  });
}

}  // namespace

void record_damage(const Scope& scope, const Damage& damage) {
  std::vector<db::Value> values;
  for (const auto& [object, member] : damage)
    values.insert(values.end(), {scope.tables().volume(), object, member});
  scope.transaction().post_rows("INSERT INTO volume_damage VALUES", 3, db::Values(values),
                                " ON CONFLICT DO NOTHING");
}

void set_demand(const Tables& tables, Id object, bool is_wanted) {
  write_heat(tables, object, is_wanted ? kDemandBytes : 0, true);
}

// No object has the id 0.
void begin_heat(const Tables& tables, bool starts_again) { write_heat(tables, 0, 0, starts_again); }

std::optional<int64_t> read_heat_start(const Scope& scope) {
  const db::Rows rows =
      scope.transaction().query("SELECT read_ms FROM volume_heat WHERE volume = $1 AND object = 0",
                                {scope.tables().volume()});
  return rows.empty() ? std::nullopt : std::optional(rows[0].integer(0));
}

void Notes::add_read(Id object, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (pending_.read_bytes.size() < kMostNotes) pending_.read_bytes[object] += bytes;
}

void Notes::add_demand(Id object) {
  const std::lock_guard lock(mutex_);
  pending_.read_bytes[object] = kDemandBytes;
  pending_.has_demand = true;
}

bool Notes::is_news(const Object& object, MemberId member) {
  const std::lock_guard lock(mutex_);
  return !told_.contains({object.id, member, object.version});
}

void Notes::add_damage(const Object& object, MemberId member) {
  const std::lock_guard lock(mutex_);
  if (told_.size() >= kMostNotes) told_.clear();
  told_.emplace(object.id, member, object.version);
  if (pending_.damage.size() < kMostNotes) pending_.damage.emplace(object.id, member);
}

void Notes::add_short_write() {
  const std::lock_guard lock(mutex_);
  if (!short_since_) short_since_ = Clock::now();
}

void Notes::write(const Tables& tables, const Pace& pace, bool is_at_end) {
  std::unique_lock lock(mutex_);
  if (!is_at_end && !pending_.has_demand && since(written_at_) < kBetweenWrites) return;
  written_at_ = Clock::now();
  const Pending pending = std::exchange(pending_, {});
  const bool is_short = short_since_ && (is_at_end || since(*short_since_) > kCommitTime);
  if (is_short) short_since_.reset();
  lock.unlock();
  if (pending.read_bytes.empty() && pending.damage.empty() && !is_short) return;
  const auto work = [&](Scope& scope) {
    const int64_t now = scope.transaction().now_ms();
    std::vector<db::Value> values;
    // In one order, so that no two writers wait for each other.
    for (const auto& [object, bytes] :
         std::map(pending.read_bytes.begin(), pending.read_bytes.end()))
      values.insert(values.end(), {tables.volume(), object, now, bytes});
    scope.transaction().post_rows(
        "INSERT INTO volume_heat VALUES", 4, db::Values(values),
        fmt::format(" ON CONFLICT (volume, object) DO UPDATE SET read_ms = excluded.read_ms, "
                    "read_bytes = CASE WHEN volume_heat.read_ms < excluded.read_ms - {0} THEN "
                    "excluded.read_bytes WHEN volume_heat.read_bytes >= {1} THEN {1} ELSE "
                    "volume_heat.read_bytes + excluded.read_bytes END",
                    pace.warm_for / std::chrono::milliseconds(1), kDemandBytes));
    record_damage(scope, pending.damage);
    if (is_short) call_for(scope, kRepairJob);
    if (pending.has_demand) call_for(scope, kLifecycleJob);
  };
  tables.transact({}, work, db::Durability::kVisible);
}

}  // namespace headrace::volume
