// What all the parts of one simulation share.
#pragma once

#include <unordered_map>

#include "cache/page.h"
#include "node/orders.h"
#include "simulation/network.h"

namespace headrace::simulation {

class Node;
class Control;

inline constexpr std::string_view kOrigin = "s3://origin";

struct File {
  ObjectVersion object;
  uint64_t name = 0;
  uint32_t number = 0;
  bool is_sealed = false;  // It is a checkpoint's.
};

struct World {
  World(uint64_t seed, const Field& hardware)
      : events(seed), machine(hardware), network(events, machine) {}

  // It is made once.
  const File& file(std::string_view key, uint64_t bytes);

  Events events;
  Machine machine;
  Network network;
  Control* control = nullptr;
  uint32_t reads_per_copy = 0;
  uint32_t most_copies = 0;

  std::unordered_map<std::string, File> files;  // By place.
  std::unordered_map<uint64_t, Node*> nodes;    // By the member's hash.
  std::vector<node::Order> planned;             // Of every node, for the intent that is a plan.

  uint64_t moved_bytes = 0;      // Into nodes.
  uint64_t delivered_bytes = 0;  // To readers.
  uint64_t failed_calls = 0;
};

inline const File& World::file(std::string_view key, uint64_t bytes) {
  const std::string place = fmt::format("{}/{}", kOrigin, key);
  const File fresh{{place, "1", bytes},
                   object_name("", place),
                   static_cast<uint32_t>(files.size()),
                   key.starts_with("run/")};
  return files.try_emplace(place, fresh).first->second;
}

// Calls `done` when the result has been called `count` times, or at once.
inline Action after_all(size_t count, Action done) {
  if (count == 0) done();
  return [state = std::make_shared<std::pair<size_t, Action>>(count, std::move(done))] {
    if (--state->first == 0) state->second();
  };
}

}  // namespace headrace::simulation
