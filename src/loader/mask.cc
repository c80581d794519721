#include "loader/mask.h"

#include <algorithm>

namespace headrace {

Mask::Mask(const CheckedFile& file, Interval tokens, uint64_t first_position)
    : origin_(first_position - (tokens.begin % 8)) {
  std::string scratch;
  bits_ = file.read(bytes_of(tokens), scratch);
  bits_.append(sizeof(uint64_t), '\0');
}

void Mask::give_loss(Interval positions) {
  for (uint64_t bit = positions.begin - origin_; bit < positions.end - origin_; ++bit)
    bits_[bit / 8] = static_cast<char>(bits_[bit / 8] | (1U << (bit % 8)));
}

uint64_t Mask::next_with(bool loss, Interval positions) const {
  for (uint64_t at = positions.begin; at < positions.end;) {
    const uint64_t bit = at - origin_;
    const auto word = load<uint64_t>(&bits_[bit / 8]);
    const uint64_t found = (loss ? word : ~word) >> (bit % 8);
    if (found != 0) return std::min(at + std::countr_zero(found), positions.end);
    at += 64 - (bit % 8);
  }
  return positions.end;
}

}  // namespace headrace
