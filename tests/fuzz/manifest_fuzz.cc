// Any JSON, sealed so that it gets past the checksum: what is read must be written the same.
#include <nlohmann/json.hpp>

#include "dataset/manifest.h"
#include "fuzz.h"

void headrace::fuzz(std::string_view input) {
  const Field root = Field::parse(input, "input", Code::kCorrupt);
  if (!root.json().is_object()) return;
  const std::string written = encode_manifest(decode_manifest(seal(root.json()), "input"));
  require(encode_manifest(decode_manifest(written, "again")) == written);
}
