// A directory that passes for a remote store, and counts what is read from it.
#pragma once

#include <atomic>

#include "store/place.h"

namespace headrace {

struct Traffic {
  std::atomic<uint64_t> reads{0};
  std::atomic<uint64_t> bytes{0};
  std::atomic<uint64_t> token_bytes{0};  // Those of .bin files.
  // Called after each read, and may sleep, throw or spoil the bytes.
  std::function<void(const std::string& key, std::span<char> bytes)> hook;
};

// "far://" and a path is that path, remotely. Other places are local.
Opener remote_opener(std::shared_ptr<Traffic> traffic);

inline std::string far(const Place& local) { return "far://" + local.key; }

}  // namespace headrace
