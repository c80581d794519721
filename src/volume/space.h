// How much a directory holds and may still take, as `df` shows it.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

struct Space {
  Usage used;
  Usage free;
};

// As the nearest quota has it, within those around it and within the pool's disk.
Space space_at(Volume& volume, Id inode);

}  // namespace headrace::volume
