// What a destination holds already.
#pragma once

#include <atomic>
#include <unordered_map>

#include "copy/routes.h"

namespace headrace {

// `note_source` belongs to one thread, and `at` to any.
class ExistingFiles {
 public:
  // Keeps a reference to `routes`.
  explicit ExistingFiles(const Routes& routes) : routes_(routes) {}

  // Counts a file to be copied. Once a folder has proved to have many, a remote destination is
  // listed, as far as memory allows, which spares a request for each.
  void note_source();

  // Throws if a file cannot be written at `place`.
  std::optional<ObjectInfo> at(const Place& place) const;

 private:
  struct Listed {
    uint64_t size = 0;
    std::string version;
    bool is_folder = false;
  };

  std::optional<ObjectInfo> remote_at(const Place& place) const;

  const Routes& routes_;
  uint64_t sources_ = 0;
  std::unordered_map<std::string, Listed> listed_;  // By name below the root.
  bool is_complete_ = false;
  std::atomic<bool> is_listed_{false};
};

}  // namespace headrace
