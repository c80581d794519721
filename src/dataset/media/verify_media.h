// Reads all of a media dataset, and reports what is wrong with it.
#pragma once

#include "dataset/media/media_dataset.h"
#include "dataset/verify.h"

namespace headrace {

// Checks the index, and every part against it. With `decodes` it also decodes every image, frame
// and sound, but for those that have a problem in the index, and reports each that fails. It stops
// after some hundred problems.
Verdict verify_media(const MediaDataset& dataset, bool decodes, const Progress& progress);

}  // namespace headrace
