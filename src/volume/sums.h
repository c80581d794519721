// The checksums of an object's pieces.
#pragma once

#include "volume/pool.h"

namespace headrace::volume {

// The first byte of the first piece that fails, for bytes that start at a piece.
std::optional<uint64_t> find_damage(const Object& object, uint64_t start, std::string_view bytes);

// Reads and verifies part of an object from a file that has all of it.
void read_copy(const Place& place, const Object& object, uint64_t start, std::span<char> out,
               Room& room);

}  // namespace headrace::volume
