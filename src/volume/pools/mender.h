// Rebuilds and moves one object at a time. The new shards are durable before one transaction
// changes the object's row, and the old ones go after that, so it may be killed at any point. No
// file's rows change.
#pragma once

#include "store/set/set_check.h"
#include "volume/pools/situation.h"
#include "volume/survey.h"

namespace headrace::volume {

enum class Mended : std::uint8_t {
  kDone,
  kUnchanged,  // It needs nothing that can be done now, or another has changed it.
  kThawing,    // It is in an archive, and has been asked for.
};

// The members whose shards are missing or wrong.
Damage damage_in(const Object& object, const std::optional<SetFindings>& findings);

// `examine` and `carry_out` are thread-safe.
class Mender {
 public:
  Mender(Volume& volume, Patience patience);

  const Situation& situation() const { return situation_; }
  // For a dry run.
  void suppose(std::shared_ptr<const Layout> layout) { situation_.layout = std::move(layout); }
  void reassess() { situation_ = assess(members_, patience_); }

  // Of the shards on members that are up. An archived one is never read. None if the object has
  // moved or gone since its row was read, or is in a write cache of this host.
  std::optional<SetFindings> examine(const Object& object, bool reads) const;

  // Throws kCorrupt if it cannot be read, and kIo if the pool does not take it. It reads and writes
  // each shard `step_bytes` at a time.
  Mended carry_out(const Object& object, const Plan& plan, uint64_t step_bytes = kNever) const;

  // Verifies it if it is under suspicion, and gives it what it needs where it is. Throws likewise.
  Mended mend(Id id, bool is_suspect, uint64_t step_bytes = kNever);

  std::optional<Object> row_of(Id id) const;

 private:
  bool commit(const Object& object, const Placement& placement, Id session) const;
  void replace_damage(Id id, const Damage& found);
  bool verify(Object& object);
  bool adopt_strays(Object& object);
  const std::multimap<Id, Stored>& strays_near(Id id);

  Volume& volume_;
  const Members& members_;
  Patience patience_;
  Situation situation_;
  Id listed_group_ = kNever;
  std::multimap<Id, Stored> listed_;
};

}  // namespace headrace::volume
