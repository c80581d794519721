// Where files' bytes are: the volume's own objects, and foreign ones. All that is read from our own
// is verified against the checksums in the catalog.
#pragma once

#include <future>
#include <unordered_map>

#include "base/workers.h"
#include "volume/catalog.h"
#include "volume/extent_map.h"
#include "volume/room.h"

namespace headrace::volume {

class CacheFolder;
class Members;
class Notes;

// Its name holds the session that uploads it, for garbage collection.
std::string location_of(Id object, Id session);

// Those that a pool has had before never go to a write cache, which would weaken their promise.
enum class Bytes : std::uint8_t { kNew, kMoved };

// Thread-safe.
class Pool {
 public:
  Pool(Tables tables, Description volume, Opener opener, std::shared_ptr<Room> room = nullptr);

  const Tables& tables() const { return tables_; }
  // No member is opened before its first use, so that names can be used without them.
  const Members& members() const { return *members_; }
  // Of a foreign object, or of the first shard that one of our own has.
  Place place_of(const Object& object) const;
  // A whole copy on a disk of this host, for one that verifies and sends `bytes` of it by itself.
  std::optional<std::string> local_copy(const Object& object, uint64_t bytes) const;

  // Of an extent that is not in a row. Throws kChanged if there is no such object.
  std::shared_ptr<const Object> object_for(const Extent& extent) const {
    return objects_of({extent}).at(extent.object);
  }

  // Fills `out` with a file's bytes from `offset`, given its extents cut to that range. Throws
  // kChanged if an object is not there, and kCorrupt if it is damaged.
  void read(const Extents& extents, uint64_t offset, std::span<char> out) const;
  // It follows an object that has moved, and does not count towards its heat.
  void read(const Object& object, uint64_t start, std::span<char> out) const;

  // Whether reading them is likely to cost round trips.
  bool is_remote(const Extents& extents) const;
  bool has_remote_member() const;
  bool is_any_archived(const Extents& extents) const;

  // From now on uploads go there while it has room.
  void cache_writes(std::shared_ptr<CacheFolder> cache);

  // Waits while too much is on its way, counted by the buffers' `capacity` where that is more than
  // their size. It lets go of `bytes` when they are durable.
  std::shared_future<Object> upload(Id id, Id session, Buffer bytes, uint64_t size,
                                    uint64_t capacity, Bytes kind);

  // Throws kDenied if the catalog does not own the pool. Only the first call asks.
  void require_ownership();
  // Writes its notes. About once a minute it asks again, and marks the progress if there have been
  // uploads. At the end it only does the latter. It does not throw.
  void tend(bool is_at_end);

  Room& room() const { return *room_; }
  Buffer acquire(size_t bytes) const { return room_->acquire(bytes); }

 private:
  using Objects = std::unordered_map<Id, std::shared_ptr<const Object>>;

  Objects objects_of(const Extents& extents) const;
  void remember(const std::shared_ptr<const Object>& object) const;
  // The row as it is now, if that has another placement.
  std::shared_ptr<const Object> moved(const Object& object) const;
  void read_counted(const Object& object, uint64_t start, std::span<char> out) const;
  void read_own(const Object& object, uint64_t start, std::span<char> out) const;
  void read_placed(const Object& object, uint64_t start, std::span<char> out) const;
  void note_damage(const Object& object, const std::set<unsigned>& shards) const;
  Object put(Id id, Id session, const Buffer& bytes, uint64_t size, Bytes kind);
  void renew_ownership(bool is_at_end);

  Tables tables_;
  std::shared_ptr<const Members> members_;
  std::shared_ptr<Notes> notes_;
  std::shared_ptr<Room> room_;

  mutable std::mutex mutex_;
  mutable Objects recent_;
  mutable Objects older_;
  std::shared_ptr<CacheFolder> cache_;
  std::atomic<bool> is_checked_{false};
  std::atomic<bool> has_uploaded_{false};
  std::exception_ptr denial_;
  Clock::time_point tended_at_ = Clock::now();
  Workers uploaders_;  // Last, since its tasks use the rest.
};

}  // namespace headrace::volume
