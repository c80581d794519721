// Which of some consecutive tokens of chat or media carry no loss.
#pragma once

#include <string>

#include "dataset/checked_file.h"

namespace headrace {

class Mask {
 public:
  Mask() = default;
  // `tokens` are the shard's own. They are known here by their positions from `first_position` on.
  Mask(const CheckedFile& file, Interval tokens, uint64_t first_position);

  // Of positions from 0, none of which carries loss.
  explicit Mask(uint64_t tokens) : bits_(divide_up(tokens, 8) + sizeof(uint64_t), '\0') {}

  void give_loss(Interval positions);

  static Interval bytes_of(Interval tokens) { return {tokens.begin / 8, divide_up(tokens.end, 8)}; }

  // Calls `use` with each run of `positions` that carries no loss.
  template <typename Use>
  void for_each_run(Interval positions, const Use& use) const {
    for (uint64_t at = next_with(false, positions); at < positions.end;) {
      const uint64_t end = next_with(true, {at, positions.end});
      use(Interval{at, end});
      at = next_with(false, {end, positions.end});
    }
  }

 private:
  // `positions.end` if there is none.
  uint64_t next_with(bool loss, Interval positions) const;

  std::string bits_;     // With a word to spare.
  uint64_t origin_ = 0;  // The position of its first bit, which may wrap below 0.
};

}  // namespace headrace
