// Hides the round trips of remote files that are read from start to end.
//
// Once reads follow each other, what comes next is fetched in parallel pieces, which grow with the
// run. `will_need` starts that before the first read. A file may have a few such runs at once.
#pragma once

#include <memory>

#include "store/place.h"

namespace headrace {

struct ReadAheadOptions {
  // For the pieces of all files. With none left, a read goes straight to the store.
  uint64_t budget_bytes = 128 * kMiB;
  uint64_t largest_piece_bytes = 8 * kMiB;
  unsigned threads = 32;
  size_t most_runs = 4;  // Of one file.
  // How far from a run's end a read may begin, and still continue it. Reads that are widened to
  // whole checksums overlap a little, and the kernel's overtake each other.
  uint64_t behind_bytes = 16 * kKiB;
  uint64_t beyond_bytes = 0;
};

// Thread-safe. Copies share one budget, and readers may outlive them.
class ReadAhead {
 public:
  struct Pool;

  explicit ReadAhead(ReadAheadOptions options = {});

  // A reader that is not remote is returned as it is. Dropping one stops its fetches.
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const;

  uint64_t held_bytes() const;

 private:
  std::shared_ptr<Pool> pool_;
};

// The same places, with readers that read ahead.
Opener with_read_ahead(Opener opener, ReadAhead read_ahead = ReadAhead());

}  // namespace headrace
