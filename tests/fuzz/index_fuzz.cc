// Any Megatron index: its answers must be in order and inside the .bin.
#include <algorithm>

#include "dataset/megatron_index.h"
#include "fuzz.h"

void headrace::fuzz(std::string_view input) {
  // The size that the last sequence calls for, so that the check of the ends is passed.
  ObjectInfo bin;
  const uint64_t count = input.size() >= 34 ? load<uint64_t>(&input[18]) : 0;
  if (count > 0 && count <= (input.size() - 34) / 12) {
    const auto type = token_type_of_code(input[17]).value_or(TokenType::kUint8);
    bin.size = load<uint64_t>(&input[26 + (12 * count)]) +
               (load<uint32_t>(&input[30 + (4 * count)]) * width_of(type));
  }
  const MegatronIndex index({std::make_shared<MemoryReader>(input), {}}, bin);
  for (const uint64_t token : {uint64_t{0}, index.tokens() / 3, index.tokens() - 1}) {
    const Interval documents = index.covering({token, index.tokens()});
    require(documents.begin < documents.end && documents.end <= index.documents());
    const std::vector<uint64_t> starts = index.starts(documents);
    require(starts.size() == documents.size() + 1);
    require(std::ranges::is_sorted(starts) && starts.back() <= index.tokens());
  }
}
