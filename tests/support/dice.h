// Seeded randomness for property tests.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

#include "base/random.h"

namespace headrace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  // From `least` to `most`, both included.
  uint64_t between(uint64_t least, uint64_t most) {
    return least + scale_to(mix(seed_, ++rolls_), most - least + 1);
  }
  bool one_in(uint64_t odds) { return between(1, odds) == 1; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

 private:
  uint64_t seed_;
  uint64_t rolls_ = 0;
};

// The seeds of a property test. HEADRACE_TEST_SEEDS=100 runs a hundred times as many.
inline uint64_t seeds(uint64_t usual) {
  const char* factor = std::getenv("HEADRACE_TEST_SEEDS");
  return factor == nullptr ? usual : usual * std::stoull(factor);
}

}  // namespace headrace
