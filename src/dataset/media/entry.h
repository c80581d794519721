// All that a media index holds of one sample.
#pragma once

#include "base/checksum.h"
#include "dataset/media/codec.h"
#include "media/sample.h"
#include "store/place.h"

namespace headrace::media_index {

inline constexpr uint64_t kCheckedBytes = 256 * kKiB;  // Of a part, under each checksum.
inline constexpr uint64_t kLargestCopyBytes = 16 * kKiB;
inline constexpr size_t kMostParts = size_t{1} << 16U;
inline constexpr uint32_t kLargestId = (1U << 31U) - 1;

enum class Container : std::uint8_t { kTar, kFolder, kParquet };

struct Holder {
  Container container = Container::kTar;
  std::string path;  // From the index's folder, or a place.

  bool operator==(const Holder&) const = default;
};

struct Location {
  bool is_stored = true;   // Or else the annex has the only copy of its bytes as they are read.
  bool is_copied = false;  // The annex has its bytes.
  Codec codec = Codec::kNone;
  Interval range;  // Of the file.
  // With a codec: what `range` unpacks to, and the part's place in that.
  uint64_t unpacked_bytes = 0;
  uint64_t offset = 0;
  std::string spelling;  // A file's extensions or a column's name, if that is not the part's name.
  std::string version;   // Of a remote folder's file, which saves a request to open it.
};

struct Annex {
  std::vector<uint32_t> tokens;
  std::string timeline;  // Packed.
  std::string copy;
  // These are stored only if there is no copy.
  std::string digest;
  std::vector<uint32_t> checksums;
};

struct Entry {
  media::Sample sample;
  Holder holder;
  uint64_t row = 0;  // In a Parquet file.
  // One of each for each part.
  std::vector<Location> locations;
  std::vector<Annex> annexes;

  const std::string& spelling(size_t part) const;
  // Its name in a tar, or its path in a folder.
  std::string member(size_t part) const { return sample.key + "." + spelling(part); }
  // `place` is the holder's.
  Place file(const Place& place, size_t part) const;
  std::string origin(const Place& place, size_t part) const;
};

// Covers the samples' keys, parts, facts, tokens and order, and not where they lie.
class Fingerprint {
 public:
  Fingerprint(std::span<const uint32_t> prefix, std::span<const uint32_t> suffix);

  void add(const Entry& entry);
  std::string hex() const { return digest_.hex(); }

 private:
  Digest digest_;
};

}  // namespace headrace::media_index
