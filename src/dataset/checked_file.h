// A file whose every read is verified, in pieces small enough for one document to be read alone.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/checksum.h"
#include "store/store.h"

namespace headrace {

inline constexpr uint64_t kPieceBytes = 4096;

// The size of a file's checksums.
constexpr uint64_t checksum_bytes(uint64_t file_bytes) {
  return divide_up(file_bytes, kPieceBytes) * sizeof(uint32_t);
}

// Thread-safe.
class CheckedFile {
 public:
  struct Checksums {
    std::shared_ptr<const Reader> file;
    uint64_t offset = 0;
    uint32_t salt = 0;
  };

  CheckedFile() = default;
  // With no checksums, a read checks only that the file has not changed since it was opened.
  CheckedFile(std::shared_ptr<const Reader> data, Checksums checksums)
      : data_(std::move(data)), checksums_(std::move(checksums)) {}

  const std::string& key() const { return data_->info().key; }
  uint64_t size() const { return data_->info().size; }
  bool has_checksums() const { return checksums_.file != nullptr; }

  // The bytes of `range`, which lie somewhere in `scratch`. Throws kCorrupt.
  std::string_view read(Interval range, std::string& scratch) const;

  // What has to be read to verify `range`, and the reading of such a range.
  Interval widened(Interval range) const;
  void read_widened(Interval range, char* out) const;

  void will_need(Interval range) const { data_->will_need(range); }
  bool is_remote() const { return data_->is_remote(); }
  // Brings `range` and its checksums into the cache that the file is read through.
  void fetch(Interval range) const;
  void fetch_checksums(Interval range) const;
  // Several small ranges, in one round trip.
  void fetch_each(std::span<const Interval> ranges) const;

 private:
  Interval checksums_of(Interval wide) const;
  // The first piece that does not match its checksum.
  std::optional<Interval> read_pieces(Interval range, char* out) const;

  std::shared_ptr<const Reader> data_;
  Checksums checksums_;
};

// Computes a file's checksums and its digest as it streams past.
class Checksummer {
 public:
  void update(std::string_view bytes);

  // The stored form of the checksums since the last call; with `at_end`, of a last short piece too.
  std::string take(uint32_t salt, bool at_end);

  std::string digest() const { return digest_.hex(); }

 private:
  std::vector<uint32_t> checksums_;
  std::string partial_;
  Digest digest_;
};

// A shard's digest, from those of its .bin, its .idx and any .mask; and a salt from any digest.
std::string shard_digest(const Checksummer& tokens, const Checksummer& index,
                         const Checksummer* mask = nullptr);
uint32_t salt_from(const std::string& digest);

}  // namespace headrace
