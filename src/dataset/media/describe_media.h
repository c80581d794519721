// A media dataset's facts, as `inspect --json` and `MediaDataset` give them.
#pragma once

#include "dataset/media/media_dataset.h"

namespace headrace {

Json describe(const MediaDataset& dataset);

// A list with each part's name, kind and facts, a video's timestamps and keyframes, and any cues.
// Times are in seconds.
Json describe_parts(const OpenSample& sample);

}  // namespace headrace
