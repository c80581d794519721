// A media dataset's manifest. It is written last. docs/formats.md has the layout.
#pragma once

#include "dataset/manifest.h"
#include "media/sample.h"

namespace headrace {

inline constexpr uint64_t kMediaVersion = 1;
// By media::PartKind.
inline constexpr std::array<std::string_view, 7> kPartKindNames = {
    "image", "video", "audio", "text", "subtitles", "actions", "other"};

// Of one measure, over some parts.
struct Spread {
  uint64_t least = kNever;
  uint64_t most = 0;
  uint64_t total = 0;
};

// Of the parts of one kind.
struct PartStatistics {
  uint64_t count = 0;
  uint64_t problems = 0;
  // Over those that have no problem: "bytes", and what else the kind has, as "width" or "tokens".
  std::map<std::string, Spread> spreads;

  void add(const media::Part& part);
};

// One file of the index.
struct IndexFileInfo {
  uint64_t samples = 0;
  uint64_t annex_bytes = 0;
  uint64_t record_bytes = 0;
  std::string digest;
};

struct MediaManifest {
  uint64_t samples = 0;
  uint64_t tokens = 0;
  uint64_t stored_bytes = 0;
  uint64_t files = 0;    // That hold the samples.
  uint64_t skipped = 0;  // Samples that were left out for a problem.
  std::string fingerprint;
  std::optional<TokenizerInfo> tokenizer;
  std::vector<uint32_t> prefix;
  std::vector<uint32_t> suffix;
  // Paths of some of the files outside the index's folder: a remote one among them, if any is.
  std::vector<std::string> outside;
  uint64_t shard_bytes = 0;  // If `prepare` made the tars.
  std::array<PartStatistics, kPartKindNames.size()> parts;
  std::vector<IndexFileInfo> index;
};

// By the name of each kind that the dataset has.
Json parts_json(const MediaManifest& manifest);

std::string encode_media_manifest(const MediaManifest& manifest);
// Nothing if it is any other text. Throws kCorrupt, or kUnsupported for a later version.
std::optional<MediaManifest> decode_media_manifest(std::string_view text,
                                                   const std::string& origin);

}  // namespace headrace
