// Turns laid-out samples into the ids, loss and blocks of their segments.
#pragma once

#include "loader/batch.h"

namespace headrace {

// Gives `placed` the `tokens` of a sample, padded if it has fewer, and its items their columns.
void compose(const media::Contract& contract, const LaidOut& laid_out, Interval tokens,
             uint32_t pad_id, PlacedSample& placed);

void compose_padding(uint32_t length, uint32_t pad_id, PlacedSample& placed);

// Gives the media of a filled batch its modalities and reach.
void mark_blocks(const Batch& batch, BatchMedia& media);

}  // namespace headrace
