// The samples of a tar, of a Parquet file and of a folder. Each source keeps its references, and
// fills in all of a sample but its holder's path.
#pragma once

#include "prepare/media/raw_sample.h"
#include "store/read_ahead.h"

namespace headrace::media_index {

SampleSource tar_samples(const Place& place, std::shared_ptr<Reader> file,
                         const ReadAhead& read_ahead, Warnings& warnings);

SampleSource parquet_samples(const Place& place, std::shared_ptr<Reader> file,
                             const ReadAhead& read_ahead, Warnings& warnings);

// `files` lie below `folder`, in any order.
SampleSource folder_samples(const Place& folder, const std::vector<ObjectInfo>& files,
                            const ReadAhead& read_ahead, Warnings& warnings);

}  // namespace headrace::media_index
