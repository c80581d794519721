// Reads samples of images, clips and text in place, in tars, Parquet files or folders, through the
// index that `headrace index` made of them. docs/formats.md has the layout.
#pragma once

#include <memory>
#include <optional>

#include "dataset/media/media_manifest.h"
#include "store/place.h"

namespace headrace {

// Where some bytes are stored.
struct StoredRange {
  Place file;
  Interval bytes;
  // Of a folder's file, as it was indexed. They save `fetch` a request, and may be out of date.
  std::optional<uint64_t> file_bytes;
  std::string version;
};

// One sample, with what the index holds of it in memory. Parts are numbered as in `sample`.
// Thread-safe. It keeps its dataset alive.
class OpenSample {
 public:
  virtual ~OpenSample() = default;

  virtual const media::Sample& sample() const = 0;
  virtual std::span<const uint32_t> tokens(size_t part) const = 0;
  // Empty unless it is a video. It is unpacked at each call.
  virtual media::Timeline timeline(size_t part) const = 0;
  // Of a media part's bytes.
  virtual std::string digest(size_t part) const = 0;

  // A range of a part's bytes, verified. Throws kCorrupt if they are not those that were indexed,
  // after it has dropped any cached copy and tried again.
  virtual void read(size_t part, uint64_t offset, std::span<char> out) const = 0;
  // Where the index holds a part, throws kCorrupt unless its file still has the same bytes.
  virtual void check_copy(size_t part) const = 0;
  // What reading all of a part fetches. None if the index itself holds it.
  virtual std::optional<StoredRange> stored(size_t part) const = 0;
  // For messages, as "shards/00.tar, member cat.jpg" or "a.parquet, row 7, column image".
  virtual std::string origin(size_t part) const = 0;
  // With "file", and "member" or "row" if there is one.
  virtual Json origin_json() const = 0;
};

// Thread-safe. Nothing but the manifest is read until it is needed.
class MediaDataset {
 public:
  virtual ~MediaDataset() = default;

  virtual const Place& place() const = 0;
  virtual const MediaManifest& manifest() const = 0;
  virtual uint64_t samples() const = 0;
  virtual uint64_t tokens() const = 0;
  // Of all the parts that lie outside the index.
  virtual uint64_t stored_bytes() const = 0;
  virtual uint64_t count_of(media::PartKind kind) const = 0;
  // Names the content, wherever it lies.
  virtual const std::string& fingerprint() const = 0;
  virtual const std::optional<TokenizerInfo>& tokenizer() const = 0;
  // The ids that the tokenizer puts before a text, and after it with the end token.
  virtual const std::vector<uint32_t>& prefix() const = 0;
  virtual const std::vector<uint32_t>& suffix() const = 0;
  // A place in a far store, if the index or any of the files lies in one.
  virtual const Place* remote() const = 0;

  // Calls `visit` with each in turn. It reads only their records, a few dozen bytes for each part.
  virtual void scan(Interval samples,
                    const std::function<void(uint64_t, const media::Sample&)>& visit) const = 0;
  // Throws kUsage if there is no such sample.
  virtual std::shared_ptr<const OpenSample> open(uint64_t sample) const = 0;
  // What opening those samples and reading all their parts fetches, the index's own bytes included.
  // Neighbouring ranges are joined, over the headers between them.
  virtual std::vector<StoredRange> ranges_of(Interval samples) const = 0;
  // Brings such a range into the cache that it is read through, if there is one.
  virtual void fetch(const StoredRange& range) const = 0;
};

// Null if `place` holds anything else, or nothing. The `opener` is for files in another store.
std::shared_ptr<const MediaDataset> open_media(const Place& place, const Opener& opener);

}  // namespace headrace
