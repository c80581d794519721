// Any JSON, sealed so that it gets past the checksum. A manifest that is read must be written the
// same, and its chunks must lie inside their tensors.
#include <nlohmann/json.hpp>

#include "checkpoint/commits.h"
#include "fuzz.h"

void headrace::fuzz(std::string_view input) {
  using namespace checkpoint;
  const Field root = Field::parse(input, "input", Code::kCorrupt);
  if (!root.json().is_object()) return;
  if (root.json().contains("folder")) {
    require(decode_commit(seal(root.json()), "input").folder.find('/') == std::string::npos);
    return;
  }
  const Manifest manifest = decode_manifest(seal(root.json()), "input");
  const std::string written = encode_manifest(manifest);
  require(encode_manifest(decode_manifest(written, "again")) == written);
  for (const Layout& layout : manifest.layouts) {
    if (layout.chunk_count() > 1000) continue;
    uint64_t covered = 0;
    for (const Chunk& chunk : layout.overlapping(whole(layout.shape()))) {
      require(is_inside(chunk.box, layout.shape()) && chunk.rank < manifest.world_size);
      covered += volume(chunk.box.size);
    }
    require(covered == volume(layout.shape()));
  }
}
