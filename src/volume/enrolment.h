// A session's record, and the ids that it has drawn. Both are durable before they are used: an
// object's name must never be given out twice, and garbage collection must know its uploader.
#pragma once

#include <atomic>
#include <mutex>

#include "base/interrupt.h"
#include "volume/tables.h"

namespace headrace::volume {

// Removes a session's record, with its pins and locks.
void erase_session(Scope& scope, Id session);

// Thread-safe.
class Enrolment {
 public:
  Enrolment(const Tables& tables, Duration lease);

  // The session's id. The first call records it.
  Id session();
  bool is_recorded() const { return session_ != 0; }
  // Where it has a row: on the catalog's server, and on those that it has been extended to.
  db::Servers servers() const { return servers_; }
  // False if its record has gone.
  bool extend(Id session, size_t server);
  // Moves the end of its lease there, but not its last beat, which vouches for its pins.
  void prolong(size_t server) const;
  // Its record has been found gone. The next call of `session` starts another.
  void expire(Id session);
  // Removes the record, with its pins and locks.
  void leave();

  // In the range of `other`, while that has room.
  Id id_near(Id other);
  // In each open range by turns.
  Id id_anywhere();

 private:
  struct Block {
    Interval ids;
    uint64_t size = 256;
    bool is_last = false;
  };

  void record(Scope& scope, size_t server, Id session) const;
  // Returns how many ids the range has given out.
  uint64_t refill(Block& block, size_t range);
  // 0 if the range has none left. It replaces a range that this makes full.
  Id draw(size_t range);

  const Tables& tables_;
  Duration lease_;
  std::mutex mutex_;
  std::atomic<Id> session_{0};
  std::atomic<db::Servers> servers_{0};
  std::map<size_t, Block> blocks_;  // By range.
  std::atomic<size_t> turn_;
};

}  // namespace headrace::volume
