// A volume's pools, its rules for moving data between them, and the pace of its upkeep. The catalog
// holds it as one text. docs/pools.md and docs/lifecycle.md are the manual.
#pragma once

#include <optional>
#include <vector>

#include "base/interrupt.h"
#include "store/set/striping.h"

namespace headrace::volume {

// Never used twice in a volume.
using MemberId = uint32_t;

inline constexpr size_t kMostPools = 8;
inline constexpr size_t kMostMembers = 1024;  // In all of them.
inline constexpr size_t kMostRules = 256;

enum class Domain : std::uint8_t { kMember, kHost, kZone };
enum class MemberState : std::uint8_t {
  kActive,
  kDraining,  // It is read, and takes nothing.
  kLost,      // It is not touched again.
};

std::string_view name_of(Domain domain);
std::string_view name_of(MemberState state);
// "replicas:2" or "erasure:4+2"
std::string name_of(Scheme scheme);

struct MemberSpec {
  std::string place;  // As users type it.
  std::string zone;
  std::string host;
  double weight = 1;
  MemberId id = 0;
  MemberState state = MemberState::kActive;

  bool is_active() const { return state == MemberState::kActive; }
  // Those that fail together have the same.
  std::string domain(Domain kind) const;
};

struct PoolSpec {
  std::string name;
  Scheme scheme;
  // It claims to survive the loss of any one of these, or of as many members as it has parity.
  Domain survives = Domain::kMember;
  // How many further losses a write must survive before it is acknowledged, if parity allows.
  unsigned write_margin = 1;
  uint64_t capacity_bytes = 0;  // With redundancy. 0: ask the members.
  // Of an archive, whose objects must be restored before they can be read.
  std::string storage_class;
  unsigned restore_days = 2;
  std::string restore_tier = "Standard";
  std::vector<MemberSpec> members;

  size_t least_shards() const { return scheme.data + std::min(write_margin, scheme.parity); }
  // What it has goes to the first pool.
  bool is_retiring() const;
  const MemberSpec* find(MemberId id) const;
};

// A file that meets all its conditions belongs in that pool, or a later one.
struct SinkRule {
  std::string path;  // A pattern for it, or for a directory above it.
  Duration older_than{};
  Duration unread_for{};
  double fuller_than = 0;  // Of the pool that it is in.
  std::string to;
};

struct Pace {
  uint64_t bytes_per_second = 100 * kMiB;  // Of each job.
  // For which a member may be silent before what it has is rebuilt elsewhere.
  Duration patience = std::chrono::minutes(10);
  Duration look_every = std::chrono::seconds(10);
  Duration scrub_every = std::chrono::days(14);  // Zero for never.
  Duration lifecycle_every = std::chrono::minutes(10);
  // An object is warm if it has been read so many times over, with no pause of `warm_for`.
  double warm_reads = 2;
  Duration warm_for = std::chrono::days(1);
};

struct Layout {
  // Throws kCorrupt, or kUnsupported for a later version.
  static Layout decode(const std::string& text);
  // One that is a single place and nothing else is that place.
  std::string encode() const;

  // Whether it has one member, so that there is nothing to repair or move.
  bool is_plain() const { return pools.size() == 1 && pools[0].members.size() == 1; }
  bool has_remote_member() const;
  // Without the lost ones.
  std::vector<const MemberSpec*> members() const;
  // These three give null if there is none.
  const PoolSpec* pool_named(std::string_view name) const;
  const PoolSpec* pool_with(MemberId id) const;
  const MemberSpec* find(MemberId id) const;
  // For a table's cell.
  std::string summary() const;

  std::vector<PoolSpec> pools;  // From hot to cold. Writes go to the first.
  std::vector<SinkRule> rules;
  Pace pace;
  MemberId next_member = 0;
};

}  // namespace headrace::volume
