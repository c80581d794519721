// Finds what of a dataset its contract would leave out without having been told to.
#pragma once

#include "dataset/media/media_dataset.h"
#include "media/contract.h"

namespace headrace {

// Throws kInvalid, or warns where it may be meant. Names are judged by a sample of the records.
void check_contract(const MediaDataset& dataset, const media::Contract& contract);

}  // namespace headrace
