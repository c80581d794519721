// Where files' bytes are: the volume's own objects, and foreign ones. All that is read from our own
// is verified against the checksums in the catalog.
#pragma once

#include <future>
#include <unordered_map>

#include "base/workers.h"
#include "volume/extent_map.h"
#include "volume/room.h"
#include "volume/tenure.h"

namespace headrace::volume {

// An object has a checksum for each so many bytes.
uint64_t piece_bytes_of(uint64_t object_bytes);

// Its name holds the session that uploads it, for garbage collection.
std::string location_of(Id object, Id session);

// Thread-safe.
class Pool {
 public:
  Pool(Tables tables, Description volume, Opener opener, std::shared_ptr<Room> room = nullptr);

  const Tables& tables() const { return tables_; }
  // These open the place at the first call, so that names can be used without it.
  const Place& folder() const;
  Place place_of(const Object& object) const;

  // Of an extent that is not in a row. Throws kChanged if there is no such object.
  std::shared_ptr<const Object> object_for(const Extent& extent) const {
    return objects_of({extent}).at(extent.object);
  }

  // Fills `out` with a file's bytes from `offset`, given its extents cut to that range. Throws
  // kChanged if an object is not there, and kCorrupt if it is damaged.
  void read(const Extents& extents, uint64_t offset, std::span<char> out) const;
  void read(const Object& object, uint64_t start, std::span<char> out) const;

  // Whether reading them is likely to cost round trips.
  bool is_remote(const Extents& extents) const;

  // Waits while too much is on its way, counted by the buffers' `capacity` where that is more than
  // their size. It lets go of `bytes` when they are durable.
  std::shared_future<Object> upload(Id id, Id session, Buffer bytes, uint64_t size,
                                    uint64_t capacity = 0);

  // Throws kDenied if the catalog does not own the pool. Only the first call asks.
  void require_ownership();
  // About once a minute this asks again, and marks the progress if there have been uploads. At the
  // end it only does the latter. It does not throw.
  void tend(bool is_at_end);

  Room& room() const { return *room_; }
  Buffer acquire(size_t bytes) const { return room_->acquire(bytes); }

 private:
  using Objects = std::unordered_map<Id, std::shared_ptr<const Object>>;

  Objects objects_of(const Extents& extents) const;
  void remember(const std::shared_ptr<const Object>& object) const;
  void read_verified(const Object& object, uint64_t start, std::span<char> out) const;
  Object put(Id id, Id session, std::string_view bytes);

  Tables tables_;
  Description volume_;
  Opener opener_;
  mutable std::optional<Place> folder_;
  std::shared_ptr<Room> room_;

  mutable std::mutex mutex_;
  mutable Objects recent_;
  mutable Objects older_;
  std::atomic<bool> is_checked_{false};
  std::atomic<bool> has_uploaded_{false};
  std::exception_ptr denial_;
  Clock::time_point tended_at_ = Clock::now();
  Workers uploaders_;  // Last, since its tasks use the rest.
};

}  // namespace headrace::volume
