// Which pages go when the cache is full.
#pragma once

#include "cache/forecast.h"
#include "cache/options.h"

namespace headrace {

// The positions of the `count` best to lose of `records`, sorted. Empty records go first; then by
//
//   kLru      the page used longest ago;
//   kTtl      the page stored longest ago;
//   kPlanned  as kLru among the objects that no job reads; then the page needed last. Of those
//             that are beyond the forecasts, that is the one used last, since epochs repeat none.
std::vector<uint32_t> choose_victims(std::span<const PageRecord> records, size_t count,
                                     Eviction policy, const Forecasts& forecasts);

}  // namespace headrace
