#include "plan/bucket_rows.h"

#include <algorithm>

#include "base/random.h"

namespace headrace {
namespace {

std::vector<std::vector<Piece>> by_group(std::vector<Piece> pieces, uint32_t count,
                                         const Lengths& lengths) {
  std::vector<std::vector<Piece>> groups(count);
  const std::vector<Traits> traits = count > 1 ? lengths.traits_of(pieces) : std::vector<Traits>();
  for (size_t i = 0; i < traits.size(); ++i)
    groups[std::min(traits[i].group, count - 1)].push_back(pieces[i]);
  if (traits.empty()) groups.front() = std::move(pieces);
  return groups;
}

}  // namespace

std::vector<uint64_t> count_by_bucket(std::span<const Piece> pieces, const Treatment& treatment,
                                      const Lengths& lengths) {
  const Shuffle& shuffle = treatment.shuffle;
  std::vector<uint64_t> rows;
  for (const auto& group :
       by_group({pieces.begin(), pieces.end()}, shuffle.buckets.groups, lengths)) {
    if (shuffle.packing == Packing::kWhole) {
      rows.push_back(count_whole_rows(group, treatment.longest_row()));
    } else {
      std::ranges::copy(count_bucket_rows(group, shuffle.buckets), std::back_inserter(rows));
    }
  }
  return rows;
}

PackedRows pack_by_bucket(std::vector<Piece> pieces, const Treatment& treatment,
                          const Lengths& lengths, uint64_t key) {
  const Shuffle& shuffle = treatment.shuffle;
  const uint32_t seq_len = treatment.longest_row();
  PackedRows rows;
  for (auto& group : by_group(std::move(pieces), shuffle.buckets.groups, lengths)) {
    if (group.empty()) continue;
    const uint64_t own = rows.size() == 0 ? key : mix(key, rows.size());
    if (shuffle.packing == Packing::kWhole) {
      const uint64_t count = count_whole_rows(group, seq_len);
      rows.append(pack(std::move(group), Packing::kWhole, seq_len, count, own));
    } else {
      rows.append(pack_buckets(std::move(group), shuffle.buckets, own));
    }
  }
  return rows;
}

}  // namespace headrace
