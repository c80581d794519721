// One process's reads from nodes, and its memory of those that have failed.
#pragma once

#include "node/route.h"
#include "simulation/world.h"

namespace headrace::simulation {

struct Request {
  const File* file = nullptr;
  uint64_t index = 0;
  Interval range;
  uint32_t copies = 0;  // That a client knows of.
  uint32_t level = node::kAnyLevel;
  bool is_from_client = false;
  std::vector<uint64_t> passed;  // Hashes of members.
};

struct Answer {
  enum Kind : std::uint8_t { kBytes, kSpread, kFailure, kSilence };

  Kind kind = kBytes;
  uint32_t copies = 1;  // Of each block of the file.
  uint32_t spread = 0;
  double waited = 0;
};

using Answered = std::function<void(const Answer&)>;

class Caller {
 public:
  Caller(World& world, Host& host) : world_(world), host_(host) {}

  void read(const cluster::Member& member, const Request& request, Answered answered);
  bool is_resting(const cluster::Member& member) const;

 private:
  World& world_;
  Host& host_;
  std::unordered_map<uint64_t, double> down_until_;
};

}  // namespace headrace::simulation
