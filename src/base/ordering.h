#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace headrace {

// Moves the items that `goes_first` picks to the front, and keeps the order otherwise.
// (libstdc++ 12's stable_partition calls a deprecated function, which Clang reports.)
template <typename T, typename Predicate>
std::vector<T> with_first(std::vector<T> items, const Predicate& goes_first) {
  std::vector<T> first;
  std::vector<T> rest;
  for (T& item : items) (goes_first(item) ? first : rest).push_back(std::move(item));
  std::ranges::move(rest, std::back_inserter(first));
  return first;
}

}  // namespace headrace
