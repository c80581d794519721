// Holds a batch's media against its datasets.
#pragma once

#include "loader/explain.h"

namespace headrace {

// A segment's tokens and loss, from its sample as it is read anew.
PlacedSample compose_again(const MediaSource& source, const Segment& segment,
                           const PlacedSample& placed, uint32_t pad_id);

// Decodes every item again on this thread, and adds them to `count`. Returns the first problem.
std::optional<std::string> check_items(const Explainer& run, const Batch& batch, uint64_t& count);

// A checksum of one row's results.
uint64_t mark_of_media(const BatchMedia& media, uint64_t row);

}  // namespace headrace
