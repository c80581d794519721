// ESTALE makes the kernel look a path up afresh and try again, but only once. This tells the second
// try from a first, so that programs do not see the error.
#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <set>

#include "base/interrupt.h"
#include "volume/records.h"

namespace headrace::fuse {

// Thread-safe. All threads of other process namespaces have the id 0.
class Retries {
 public:
  // Whether to answer ESTALE for an inode that may have been reached by an old name. It passes if
  // that thread has been refused, and has then come back to it or been led to it by a lookup.
  bool must_refuse(pid_t thread, volume::Id id, bool is_doubtful);

  // 0 if it found nothing.
  void note_lookup(pid_t thread, volume::Id found);

 private:
  struct Retry {
    Clock::time_point since;
    std::multiset<volume::Id> passes;
  };

  std::mutex mutex_;
  std::map<pid_t, Retry> retries_;
};

}  // namespace headrace::fuse
