#include "checkpoint/source.h"

#include <vector>

#include "base/bulk_copy.h"
#include "base/workers.h"

namespace headrace::checkpoint {
namespace {

constexpr uint64_t kTaskBytes = 2 * kMiB;

}  // namespace

Source memory_source(std::span<const char* const> addresses, unsigned threads,
                     const Source& others) {
  return [addresses, threads, &others](std::span<const Fill> fills) {
    std::vector<std::vector<Fill>> tasks;
    std::vector<Fill> rest;
    uint64_t room = 0;
    for (Fill fill : fills) {
      if (addresses[fill.piece] == nullptr) {
        rest.push_back(fill);
        continue;
      }
      while (!fill.into.empty()) {
        if (room == 0) {
          tasks.emplace_back();
          room = kTaskBytes;
        }
        const uint64_t bytes = std::min(room, fill.into.size());
        tasks.back().push_back({fill.piece, fill.offset, fill.into.first(bytes)});
        fill.offset += bytes;
        fill.into = fill.into.subspan(bytes);
        room -= bytes;
      }
    }
    if (!rest.empty()) others(rest);
    parallel_for(tasks.size(), threads, [&](size_t task) {
      for (const Fill& fill : tasks[task]) {
        bulk_copy(fill.into.data(), addresses[fill.piece] + fill.offset, fill.into.size());
      }
    });
  };
}

}  // namespace headrace::checkpoint
