// How one rank reads a run. None of it changes the global batch.
#pragma once

#include "loader/batch.h"

namespace headrace {

struct LoaderOptions {
  uint32_t rank = 0;
  uint32_t world_size = 1;
  bool shifted_labels = false;
  unsigned threads = 0;   // 0: by the cores.
  unsigned prefetch = 0;  // Batches; 0: by their size.
  uint64_t memory_bytes = 512 * kMiB;
  ContextSlice context;
  bool counts_loss_tokens = false;
  // For the Monitor. Empty for none.
  std::string run_log;
  std::string metrics_address;
  // For media.
  uint64_t media_memory_bytes = kGiB;
  Duration decode_timeout = std::chrono::minutes(5);
  bool offloads = true;
};

}  // namespace headrace
