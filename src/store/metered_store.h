// A store whose reads are counted.
#pragma once

#include "base/meter.h"
#include "store/place.h"

namespace headrace {

// It goes above any cache, which then counts its hits and fetches in `meter` too.
Opener with_meter(Opener opener, std::shared_ptr<Meter> meter);

}  // namespace headrace
