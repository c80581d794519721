// How a volume's members are, and what each object needs in view of that.
#pragma once

#include "volume/pools/notes.h"
#include "volume/progress.h"

namespace headrace::volume {

struct Situation {
  std::shared_ptr<const Layout> layout;
  Presence presence;
  // Of the members that do not answer: since when, by the catalog's clock, if that is recorded.
  std::map<MemberId, int64_t> silent_since_ms;
  std::set<MemberId> gone;  // Those that are no longer waited for.
  Damage damage;

  bool is_up(MemberId id) const { return presence.up.contains(id); }
  // It differs if there may be something new to repair or move.
  int64_t fingerprint() const;
};

enum class Patience : std::uint8_t {
  kWatching,  // It records nothing.
  kUsual,
  kNone,  // A member that does not answer now is gone.
};

Situation assess(const Members& members, Patience patience);
Damage read_damage(const Scope& scope);

// In the order of their urgency.
enum class Need : std::uint8_t { kRepair, kDrain, kMove, kNone };

struct Plan {
  Need need = Need::kNone;
  size_t holders = 0;  // With those that are waited for.
  // How many more shards it can lose now. Below 0 it cannot be read.
  int margin = 0;
  bool is_degraded = false;
  bool is_misplaced = false;   // Also if nothing can be done about it now.
  bool is_like_write = false;  // It may end with as few shards as a new object.
  const PoolSpec* target = nullptr;
  Placement kept;  // In its scheme.
  std::map<unsigned, MemberId> targets;
};

// To bring it into `target`, by default the pool where it is.
Plan plan_for(const Situation& situation, Id object, const Placement& placement,
              const PoolSpec* target = nullptr);

}  // namespace headrace::volume
