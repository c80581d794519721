// Writes an object whose bytes lie apart in memory.
#pragma once

#include "store/place.h"

namespace headrace {

using Pieces = std::span<const std::string_view>;

// Of a store that can do so with no copy.
class Gatherer {
 public:
  virtual ~Gatherer() = default;

  virtual void put_pieces(const std::string& key, Pieces pieces) = 0;
};

// As `Store::put` does.
void put_pieces(const Place& place, Pieces pieces);

// For the directory store.
void write_file_of_pieces(const std::string& path, Pieces pieces);

}  // namespace headrace
