// What a process has to tell the jobs that tend a volume's pools. All of it is advice, and is
// written a few seconds later.
#pragma once

#include <mutex>
#include <unordered_map>

#include "volume/pools/layout.h"
#include "volume/tables.h"

namespace headrace::volume {

// A member, by the object whose shard it has got wrong or lost.
using Damage = std::set<std::pair<Id, MemberId>>;

void record_damage(const Scope& scope, const Damage& damage);

// As an object's heat, it is more reads than any setting asks for. In an archive it does not cool.
inline constexpr uint64_t kDemandBytes = uint64_t{1} << 45;
void set_demand(const Tables& tables, Id object, bool is_wanted);

// Reads are only recorded while a volume has several pools, and a dump has none of them. So nothing
// counts as unread before this has been called. A later call counts only if it `starts_again`.
void begin_heat(const Tables& tables, bool starts_again);
std::optional<int64_t> read_heat_start(const Scope& scope);

// Thread-safe.
class Notes {
 public:
  void add_read(Id object, uint64_t bytes);
  // It is wanted, and is in an archive.
  void add_demand(Id object);
  // Whether it has not been told so for the object as it is placed now.
  bool is_news(const Object& object, MemberId member);
  void add_damage(const Object& object, MemberId member);
  void add_short_write();

  // Those that are due, or all.
  void write(const Tables& tables, const Pace& pace, bool is_at_end);

 private:
  struct Pending {
    std::unordered_map<Id, uint64_t> read_bytes;
    Damage damage;
    bool has_demand = false;
  };

  std::mutex mutex_;
  Pending pending_;
  std::set<std::tuple<Id, MemberId, std::string>> told_;
  std::optional<Clock::time_point> short_since_;
  Clock::time_point written_at_ = Clock::now();
};

}  // namespace headrace::volume
