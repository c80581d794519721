// Finds the tars, Parquet files and folders that places stand for.
#pragma once

#include "prepare/media/raw_sample.h"

namespace headrace::media_index {

// The files below one folder that one place stands for, or several in a row.
struct InputGroup {
  Place folder;
  std::vector<ObjectInfo> files;
  bool is_loose = false;  // Each file is a part. Or else each is a tar or a Parquet file.
};

struct MediaInputs {
  std::vector<InputGroup> groups;
  Warnings warnings;
};

// A file named twice is taken once, and none of the output's own is taken. Nothing, if the
// patterns stand for Megatron pairs, MDS shards, or no tar, Parquet file or file named like media.
std::optional<MediaInputs> find_media(const std::vector<Place>& patterns, const Place& output);

// The same for `prepare`: it takes nothing inside `output`, and throws kNotFound for no media.
MediaInputs find_media_to_repack(const std::vector<Place>& patterns, const Place& output);

// What an index in `output` records of `place`: relative if it lies inside, to move with it.
std::string path_from(const Place& output, const Place& place);

}  // namespace headrace::media_index
