// A sample on its way into an index.
#pragma once

#include "base/error.h"
#include "dataset/media/entry.h"
#include "prepare/media/names.h"
#include "prepare/media/warnings.h"

namespace headrace::media_index {

// A larger part is streamed, and so are a sample's parts past twice this.
inline constexpr uint64_t kLargestLoadedBytes = 16 * kMiB;

// A part's bytes, and what their file says of them.
struct Content {
  std::optional<std::string> bytes;
  // Or else the file that has them, at their location.
  std::function<std::shared_ptr<const Reader>()> open;
  media::PartKind declared = media::PartKind::kOther;
  bool is_value = false;  // A Parquet string or number, which is never media and never changed.
  std::string extension;  // That a file of these bytes would have, if its name does not say.
};

// A source gives the key and holder, and each part's name, size and location.
struct RawSample {
  Place place;  // The holder's.
  Entry entry;
  std::vector<Content> contents;

  std::string origin(size_t part) const { return entry.origin(place, part); }
  // Throws kInvalid past the limit of parts.
  void add(media::Part part, Location location, Content content);
  // For a tar's member or a folder's file. Its extensions name the part.
  void add_file(std::string_view extensions, Location location, Content content);
  // Throws kInvalid if a field is repeated, and warns of one that a dot in a name has spoiled.
  void check_files(Warnings& warnings) const;
};

// Gives the samples in order, and nothing at the end. One may have no parts.
using SampleSource = std::function<std::optional<RawSample>()>;

void warn_of_no_field(Warnings& warnings, std::string origin);

}  // namespace headrace::media_index
