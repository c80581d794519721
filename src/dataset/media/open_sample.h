// Reads one sample's parts, from its annex or from their files.
#pragma once

#include "dataset/media/data_files.h"

namespace headrace::media_index {

std::shared_ptr<const OpenSample> open_sample(Entry entry, std::shared_ptr<const DataFiles> files);

// Of a part that is stored. `place` is its holder's.
StoredRange stored_range(const Entry& entry, const Place& place, size_t part);

}  // namespace headrace::media_index
