#include "volume/enrolment.h"

#include <unistd.h>

#include <algorithm>

#include "base/host_name.h"
#include "base/process.h"
#include "base/random.h"
#include "base/settings.h"
#include "volume/partitioning.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kLargestBlock = 65536;

Id random_number() { return (derive(0, random_id()) >> 2U) | (Id{1} << 60); }

void erase_on(Scope& scope, size_t server, Id session) {
  for (const Range& range : scope.tables().map().ranges) {
    if (range.server != server) continue;
    for (const char* statement :
         {"DELETE FROM @sessions WHERE id = $1", "DELETE FROM @pins WHERE session = $1",
          "DELETE FROM @locks WHERE session = $1"}) {
      scope.range(range.number).post(statement, {session});
    }
  }
}

}  // namespace

// With its first row gone it can come to no further server, so the map is read after that.
void erase_session(Scope& scope, Id session) {
  scope.range(0).execute("DELETE FROM @sessions WHERE id = $1", {session});
  const size_t servers = scope.tables().partitions().current().servers.size();
  for (size_t server = 0; server < servers; ++server) erase_on(scope, server, session);
}

Enrolment::Enrolment(const Tables& tables, Duration lease)
    : tables_(tables), lease_(lease), turn_(random_number()) {}

void Enrolment::record(Scope& scope, size_t server, Id session) const {
  scope.home_of(server).post(
      "INSERT INTO @sessions VALUES ($1, 0, $2, $3, $4) "
      "ON CONFLICT (id) DO UPDATE SET beat_ms = excluded.beat_ms",
      {session, scope.transaction().now_ms(), lease_ / std::chrono::milliseconds(1),
       fmt::format("{}:{}", host_name(), ::getpid())});
}

Id Enrolment::session() {
  if (const Id known = session_) return known;
  const std::lock_guard lock(mutex_);
  if (session_ != 0) return session_;
  const Id id = random_number();
  persist([&] { tables_.transact({}, [&](Scope& scope) { record(scope, 0, id); }); });
  servers_ = db::only(0);
  return session_ = id;
}

bool Enrolment::extend(Id session, size_t server) {
  bool is_alive = false;
  tables_.transact({}, [&](Scope& scope) {
    is_alive = !scope.range(0)
                    .query("SELECT 1 FROM @sessions WHERE id = $1 FOR UPDATE", {session})
                    .empty();
    if (is_alive) record(scope, server, session);
  });
  if (is_alive) servers_ |= db::only(server);
  return is_alive;
}

void Enrolment::prolong(size_t server) const {
  const auto work = [&](Scope& scope) {
    scope.home_of(server).post(
        "UPDATE @sessions SET lease_ms = $2 - beat_ms WHERE id = $1",
        {session_.load(), scope.transaction().now_ms() + (lease_ / std::chrono::milliseconds(1))});
  };
  tables_.transact({}, work, db::Durability::kVisible);
}

void Enrolment::expire(Id session) { session_.compare_exchange_strong(session, 0); }

// The catalog's row goes last, since garbage collection finds the rest by it.
void Enrolment::leave() {
  const Id id = session_.exchange(0);
  if (id == 0) return;
  for (size_t server = db::kMostServers; server-- > 0;) {
    if ((servers_ & db::only(server)) != 0)
      tables_.transact({}, [&](Scope& scope) { erase_on(scope, server, id); });
  }
}

uint64_t Enrolment::refill(Block& block, size_t range) {
  const PartitionMap& map = tables_.map();
  const Range& bounds = map.ranges[range];
  const bool may_split = bounds.end == kEndOfIds && !tables_.database().is_sqlite();
  const Id end = may_split ? map.horizon() : bounds.end;
  if (map.split_at != 0) block.size = std::min(block.size, map.split_at / 4);
  uint64_t drawn = 0;
  persist([&] {
    tables_.transact({range}, [&](Scope& scope) {
      drawn =
          scope.range(range)
              .query("UPDATE @counter SET next_id = next_id + $1 RETURNING next_id", {block.size})
              .at(0)
              .integer(0);
    });
  });
  const Id first = bounds.first + kRoot + 1;
  block.ids = {std::min(first + drawn - block.size, end), std::min(first + drawn, end)};
  block.is_last = block.ids.end == end;
  block.size = std::min(block.size * 4, kLargestBlock);
  return drawn;
}

Id Enrolment::draw(size_t range) {
  while (tables_.map().ranges[range].state == Range::State::kAnnounced)
    persist([&] { open_ranges(tables_); });
  std::unique_lock lock(mutex_);
  Block& block = blocks_[range];
  const uint64_t drawn = block.ids.size() == 0 && !block.is_last ? refill(block, range) : 0;
  const Id id = block.ids.size() == 0 ? 0 : block.ids.begin++;
  lock.unlock();
  const PartitionMap& map = tables_.map();
  if (map.split_at == 0 || drawn < map.split_at || map.ranges[range].state != Range::State::kOpen)
    return id;
  try {
    replace_range(tables_, range);
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    // The range still has ids, and the next block tries again.
    warn(fmt::format("{}: cannot split range {}: {}", tables_.name(), range, error.what()));
  }
  return id;
}

Id Enrolment::id_near(Id other) {
  for (size_t range = tables_.range_of(other).number; range < tables_.map().ranges.size();
       ++range) {
    if (const Id id = draw(range)) return id;
    if (range + 1 == tables_.map().ranges.size() && !tables_.database().is_sqlite())
      persist([&] { outgrow_range(tables_, range); });
  }
  throw Refusal(ENOSPC, tables_.name());
}

// None is open for a moment, while the only one is being replaced.
Id Enrolment::id_anywhere() {
  const std::vector<Range>& ranges = tables_.map().ranges;
  const size_t open = std::ranges::count(ranges, Range::State::kOpen, &Range::state);
  size_t skipped = open == 0 ? 0 : turn_++ % open;
  for (const Range& range : ranges) {
    if (range.state == Range::State::kOpen && skipped-- == 0) return id_near(range.first);
  }
  return id_near(ranges.back().first);
}

}  // namespace headrace::volume
