// Gives Megatron pairs or MDS shards a manifest and checksums, without copying or touching them.
#pragma once

#include <optional>
#include <vector>

#include "base/process.h"
#include "dataset/manifest.h"
#include "dataset/mds_index.h"
#include "store/place.h"

namespace headrace {

// Each of `patterns` is a pair's prefix, .bin or .idx, or a folder or a pattern of them. The pairs
// become the shards of one dataset in `output`, which must not have one yet. Or else each is a
// folder of MDS shards, or its index.json, or a pattern of those.
Manifest index_pairs(const std::vector<Place>& patterns, const Place& output,
                     const std::optional<TokenizerInfo>& tokenizer, const Progress& progress,
                     const MdsChoice& choice = {});

}  // namespace headrace
