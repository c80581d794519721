#include "volume/enrolment.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/process.h"
#include "base/random.h"

namespace headrace::volume {
namespace {

constexpr uint64_t kLargestBlock = 65536;

Id random_number() { return (derive(0, random_id()) >> 2U) | (Id{1} << 60); }

std::string host_and_process() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::string host = name.data();
  std::erase_if(host, [](unsigned char c) { return c < ' ' || c > '~'; });
  return fmt::format("{}:{}", host, ::getpid());
}

}  // namespace

void erase_session(Scope& scope, Id session) {
  for (const Range& range : scope.tables().ranges()) {
    for (const char* statement :
         {"DELETE FROM @sessions WHERE id = $1", "DELETE FROM @pins WHERE session = $1",
          "DELETE FROM @locks WHERE session = $1"}) {
      scope.range(range.number).post(statement, {session});
    }
  }
}

Enrolment::Enrolment(const Tables& tables, Duration lease)
    : tables_(tables), lease_(lease), blocks_(tables.ranges().size()), turn_(random_number()) {}

Id Enrolment::session() {
  if (const Id known = session_) return known;
  const std::lock_guard lock(mutex_);
  if (session_ != 0) return session_;
  const Id id = random_number();
  persist([&] {
    tables_.transact({}, [&](Scope& scope) {
      for (const Range& range : tables_.ranges()) {
        scope.range(range.number)
            .post(
                "INSERT INTO @sessions VALUES ($1, 0, $2, $3, $4) "
                "ON CONFLICT (id) DO UPDATE SET beat_ms = excluded.beat_ms",
                {id, scope.transaction().now_ms(), lease_ / std::chrono::milliseconds(1),
                 host_and_process()});
      }
    });
  });
  return session_ = id;
}

void Enrolment::expire(Id session) { session_.compare_exchange_strong(session, 0); }

void Enrolment::leave() {
  const Id id = session_.exchange(0);
  if (id == 0) return;
  tables_.transact({}, [&](Scope& scope) { erase_session(scope, id); });
}

// 0 if the range is full.
Id Enrolment::draw(size_t range) {
  Block& block = blocks_[range];
  if (block.ids.size() == 0 && !block.is_last) {
    const Range& bounds = tables_.ranges()[range];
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
    block.ids = {std::min(first + drawn - block.size, bounds.end),
                 std::min(first + drawn, bounds.end)};
    block.is_last = block.ids.end == bounds.end;
    block.size = std::min(block.size * 4, kLargestBlock);
  }
  return block.ids.size() == 0 ? 0 : block.ids.begin++;
}

Id Enrolment::id_near(Id other) {
  const std::lock_guard lock(mutex_);
  for (size_t range = tables_.range_of(other).number; range < blocks_.size(); ++range) {
    if (const Id id = draw(range)) return id;
  }
  throw Refusal(ENOSPC, tables_.name());
}

Id Enrolment::id_anywhere() { return id_near(tables_.ranges()[turn_++ % blocks_.size()].first); }

}  // namespace headrace::volume
