#include "dataset/describe.h"

#include <nlohmann/json.hpp>

namespace headrace {

Json describe(const Dataset& dataset) {
  const Manifest& manifest = dataset.manifest();
  Json pairs = Json::array();
  for (const ShardInfo& shard : manifest.shards)
    pairs.push_back((dataset.place() / shard.pair).key);
  const char* bare_kind = manifest.mds ? "mds" : "megatron";
  return {{"kind", dataset.has_checksums() ? "dataset" : bare_kind},
          {"place", dataset.place().typed()},
          {"documents", dataset.documents()},
          {"tokens", dataset.tokens()},
          {"token_type", name_of(manifest.token_type)},
          {"checksums", dataset.has_checksums()},
          {"fingerprint", dataset.fingerprint()},
          {"tokenizer", manifest.tokenizer ? as_json(*manifest.tokenizer) : Json()},
          {"lengths", manifest.lengths ? as_json(*manifest.lengths) : Json()},
          {"provenance", manifest.provenance ? as_json(*manifest.provenance) : Json()},
          {"chat", manifest.chat ? as_json(*manifest.chat) : Json()},
          {"mds", manifest.mds ? Json{{"column", manifest.mds->column}} : Json()},
          {"shards", std::move(pairs)}};
}

}  // namespace headrace
