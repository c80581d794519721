// The numbered records that make checkpoints count. Each is created only if absent, and the highest
// number wins, whatever its step.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "checkpoint/manifest.h"
#include "store/place.h"

namespace headrace::checkpoint {

struct Commit {
  uint64_t number = 0;
  std::string folder;  // Its name.
  uint64_t step = 0;
  uint32_t world_size = 1;
  uint64_t bytes = 0;
  int64_t saved_ms = 0;
  std::optional<Error> damage;  // If the record cannot be read, only its number is known.
  bool is_superseded = false;   // By a later commit of the same step.
};

Commit commit_of(const Manifest& manifest);
Commit decode_commit(std::string_view text, const std::string& origin);

// Belongs to one thread. It reads each record once.
class Commits {
 public:
  explicit Commits(Place place) : place_(std::move(place)) {}

  // Oldest first.
  std::vector<Commit> list();

  // Returns its number.
  uint64_t add(const Manifest& manifest);

  Place record_of(uint64_t number) const;

 private:
  std::map<uint64_t, ObjectInfo> records() const;

  Place place_;
  std::map<uint64_t, std::pair<std::string, Commit>> known_;  // With the record's version.
};

}  // namespace headrace::checkpoint
