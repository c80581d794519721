// Answers reads of blocks.
#pragma once

#include "base/workers.h"
#include "node/fills.h"

namespace headrace::node {

// Who is asking.
struct Asker {
  std::shared_ptr<const Snapshot> known;
  std::shared_ptr<const Tenant> tenant;
  bool is_node = false;  // For `tenant`.
};

struct Answer {
  std::optional<Error> failure;
  uint32_t spread = 0;  // If not 0 it has no bytes: the reader should choose among so many copies.
  uint32_t copies = 1;  // Of each block of the object.
  uint32_t crc = 0;
  Duration waited{};
  std::string bytes;  // If they are few.
  FileRange file;
};

// Thread-safe.
class Reads {
 public:
  using Done = std::function<void(Answer)>;

  Reads(Site& site, Fills& fills) : site_(site), fills_(fills) {}

  // It never waits: `done` is called at once for a hit, and otherwise later on another thread.
  // Throws a refusal.
  void read(const Asker& asker, cluster::BlockRequest request, bool wants_bytes, Done done);

  // Takes over a range of a block from the node `from`.
  void adopt(const Asker& asker, const cluster::BlockRequest& request, const std::string& from,
             Fills::Done done);

 private:
  struct Read;

  uint32_t spread_of(const Read& read, float heat) const;
  void advance(const std::shared_ptr<Read>& read, BlockCache::Look look);
  void start_again(const std::shared_ptr<Read>& read);
  void answer(const std::shared_ptr<Read>& read);

  Site& site_;
  Fills& fills_;
  Workers disk_{16};
};

}  // namespace headrace::node
