// Finds mounted volumes from outside, without asking their processes, which may have died.
#pragma once

#include <optional>
#include <string>

namespace headrace::fuse {

// Of a mount's root: the id of the process that serves it.
inline constexpr const char* kProcessAttribute = "system.headrace.pid";

struct Mounted {
  std::string folder;
  std::string device;  // "MAJOR:MINOR"
};

// The topmost mount on that folder, if it is a volume.
std::optional<Mounted> find_mount(const std::string& folder);

}  // namespace headrace::fuse
