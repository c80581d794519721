// Two lines of JSON, sealed. The manifest that is assembled from them must be readable.
#include <nlohmann/json.hpp>

#include "checkpoint/assemble.h"
#include "fuzz.h"

void headrace::fuzz(std::string_view input) {
  using namespace checkpoint;
  const size_t end = std::min(input.find('\n'), input.size());
  std::string text;
  for (const std::string_view line : {input.substr(0, end), input.substr(end)}) {
    const Field root = Field::parse(line, "input", Code::kCorrupt);
    if (!root.json().is_object()) return;
    text += seal(root.json(), -1);
  }
  const Receipt receipt = decode_receipt(text, "input");
  if (receipt.rank != 0) return;
  const std::string written = encode_manifest(
      assemble({&receipt, 1}, [&](uint32_t) { return decode_declaration(text, "input"); }));
  try {
    decode_manifest(written, "again");
  } catch (const Error&) {
    require(false);
  }
}
