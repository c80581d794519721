// Which range has an id, and which server has a range. docs/partitions.md has the stored form.
//
// A range never moves, and one is only ever added after the last, at least kRangeIds above its
// first id. So a map that is out of date is right about every id below that horizon, and an id
// beyond it is the sign to read the map again.
#pragma once

#include <atomic>
#include <list>

#include "db/federation.h"
#include "volume/records.h"

namespace headrace::volume {

inline constexpr Id kRangeIds = Id{1} << 40;
inline constexpr Id kEndOfIds = Id{1} << 62;
// A dump locks the tables of all at once, and PostgreSQL has room for only so many locks.
inline constexpr size_t kMostRanges = 256;

// Whoever goes through all the ranges uses a map that is no older than this, and a new range gets
// no row until it has been in the map for longer.
inline constexpr Duration kMapLasts = std::chrono::milliseconds(500);

struct Range {
  // The numbers are stored.
  enum class State : std::uint8_t {
    kAnnounced = 0,  // Some may not know of it yet.
    kOpen = 1,
    kFull = 2,  // It gets no more directories, but those that it has get their files.
  };

  size_t number = 0;
  Id first = 0;
  Id end = 0;
  std::string prefix;  // Of its tables' names.
  size_t server = 0;
  std::string home_prefix;  // That of the first range on its server.
  State state = State::kOpen;
};

struct Server {
  std::string url;  // Empty for the catalog's. It has no password.
  uint64_t capacity_bytes = 0;
  std::shared_ptr<db::Database> database;
};

struct PartitionMap {
  // Adds the next.
  const Range& add_range(int64_t volume, Id first, size_t server, Range::State state);
  Id horizon() const { return ranges.back().first + kRangeIds; }
  // Each server but the catalog's has it. See progress.h.
  std::string progress_table() const { return token + "_progress"; }
  // The first range on that server, which has its sessions' rows.
  const Range* home_of(size_t server) const;

  int64_t version = 0;  // 0 until a partition is added or a setting made.
  std::string token;    // Random. It names what the volume has on other servers.
  uint64_t split_at = 0;
  std::vector<Range> ranges;
  std::vector<Server> servers;
  std::shared_ptr<db::Federation> federation;  // Null while there is one server.
};

// Thread-safe. A map that it has given out stays valid for as long as it lives.
class Partitions {
 public:
  // `firsts` has the first id of each range, for a volume with no later map.
  Partitions(std::shared_ptr<db::Database> catalog, int64_t volume, const std::vector<Id>& firsts);

  const PartitionMap& known() const { return *known_; }
  // These two may be called in a transaction, and wait for a catalog that is down.
  const PartitionMap& recent();
  const PartitionMap& current();

 private:
  PartitionMap read(db::Transaction& transaction) const;

  std::shared_ptr<db::Database> catalog_;
  int64_t volume_;
  std::mutex mutex_;
  std::list<PartitionMap> maps_;
  std::atomic<const PartitionMap*> known_;
  std::atomic<Clock::time_point> asked_at_;
};

}  // namespace headrace::volume
