// The checksums of an object's pieces.
#pragma once

#include "volume/pool.h"

namespace headrace::volume {

std::string sums_of(std::string_view object);

// The first byte of the first piece that fails, for bytes that start at a piece.
std::optional<uint64_t> find_damage(const Object& object, uint64_t start, std::string_view bytes);

}  // namespace headrace::volume
