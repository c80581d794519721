// A read-only store of huge datasets whose bytes, checksums included, are made when they are read.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "store/store.h"

namespace headrace {

struct Traffic {
  std::atomic<uint64_t> requests{0};
  std::atomic<uint64_t> bytes{0};
};

// The folder "/N" holds a dataset of `shards[N]` shards, each about 1 GiB of int32 tokens in
// documents of web-like lengths. Every stat, open and read counts as a request.
std::shared_ptr<Store> make_generated_store(const std::vector<uint64_t>& shards, Traffic& traffic);

uint64_t generated_shard_tokens();

}  // namespace headrace
