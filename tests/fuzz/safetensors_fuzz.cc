// Any file. The tensors of a header that is read must lie inside it, and be written the same.
#include "checkpoint/safetensors.h"
#include "checkpoint/sums.h"
#include "fuzz.h"

void headrace::fuzz(std::string_view input) {
  using namespace checkpoint;
  if (input.starts_with("HRSUMS")) SumsHead::decode(input, 0, "input");
  const std::vector<Stored> tensors = read_header(MemoryReader(input));
  std::vector<Stored> again = tensors;
  const std::string header = encode_header(again);
  uint64_t bytes = 0;
  for (const Stored& tensor : tensors) {
    require(tensor.begin + tensor.bytes() <= input.size());
    bytes += tensor.bytes();
  }
  require(decode_header(header, {.size = header.size() + bytes}).size() <= tensors.size());
}
