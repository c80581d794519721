#include "dataset/checked_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/workers.h"

namespace headrace {
namespace {

// Small enough to be checked while it is still in the processor's cache.
constexpr uint64_t kStrideBytes = 128 * kKiB;
constexpr int kMostAttempts = 3;

}  // namespace

Interval CheckedFile::widened(Interval range) const {
  if (range.begin > range.end || range.end > size()) {
    throw Error(Code::kCorrupt, "{}: has {} bytes, and its index points at byte {}", key(),
                format_count(size()), format_count(std::max(range.begin, range.end)));
  }
  if (!has_checksums()) return range;
  return {range.begin / kPieceBytes * kPieceBytes,
          std::min(divide_up(range.end, kPieceBytes) * kPieceBytes, size())};
}

Interval CheckedFile::checksums_of(Interval wide) const {
  return {checksums_.offset + checksum_bytes(wide.begin),
          checksums_.offset + checksum_bytes(wide.end)};
}

std::optional<Interval> CheckedFile::read_pieces(Interval range, char* out) const {
  std::string checksums(checksum_bytes(range.size()), '\0');
  checksums_.file->read(checksums_of(range).begin, checksums);
  const uint64_t stride = is_remote() ? range.size() : kStrideBytes;
  for (uint64_t at = 0; at < range.size(); at += kPieceBytes) {
    const uint64_t left = range.size() - at;
    if (at % stride == 0) data_->read(range.begin + at, {out + at, std::min(left, stride)});
    const std::string_view piece(out + at, std::min(left, kPieceBytes));
    if ((crc32c(piece) ^ checksums_.salt) != load<uint32_t>(&checksums[checksum_bytes(at)])) {
      return Interval{range.begin + at, range.begin + at + piece.size()};
    }
  }
  return std::nullopt;
}

void CheckedFile::read_widened(Interval range, char* out) const {
  if (!has_checksums()) {
    data_->read(range.begin, {out, range.size()});
    data_->check_unchanged();
    return;
  }
  for (int attempt = 1;; ++attempt) {
    const std::optional<Interval> bad = read_pieces(range, out);
    if (!bad) return;
    // The bytes or their checksums may have been damaged on the way here.
    const bool forgot_data = data_->forget(range);
    const bool forgot_checksums = checksums_.file->forget(checksums_of(range));
    if ((forgot_data || forgot_checksums) && attempt < kMostAttempts) continue;
    throw Error(Code::kCorrupt, "{}: bytes {} to {} do not match their checksum in {}", key(),
                format_count(bad->begin), format_count(bad->end), checksums_.file->info().key)
        .with_hint("restore the shard from a copy, or prepare the dataset again");
  }
}

void CheckedFile::fetch(Interval range) const {
  data_->fetch(widened(range));
  fetch_checksums(range);
}

void CheckedFile::fetch_checksums(Interval range) const {
  if (has_checksums()) checksums_.file->fetch(checksums_of(widened(range)));
}

void CheckedFile::fetch_each(std::span<const Interval> ranges) const {
  parallel_for(2 * ranges.size(), static_cast<unsigned>(2 * ranges.size()), [&](size_t i) {
    if (i % 2 == 0) {
      data_->fetch(widened(ranges[i / 2]));
    } else {
      fetch_checksums(ranges[i / 2]);
    }
  });
}

std::string_view CheckedFile::read(Interval range, std::string& scratch) const {
  const Interval wide = widened(range);
  if (scratch.size() < wide.size()) scratch.resize(wide.size());
  read_widened(wide, scratch.data());
  return std::string_view(scratch).substr(range.begin - wide.begin, range.size());
}

void Checksummer::update(std::string_view bytes) {
  digest_.update(bytes);
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kPieceBytes - partial_.size());
    bytes.remove_prefix(part.size());
    if (part.size() == kPieceBytes) {
      checksums_.push_back(crc32c(part));
    } else if (partial_.append(part).size() == kPieceBytes) {
      checksums_.push_back(crc32c(partial_));
      partial_.clear();
    }
  }
}

std::string Checksummer::take(uint32_t salt, bool at_end) {
  if (at_end && !partial_.empty()) checksums_.push_back(crc32c(std::exchange(partial_, {})));
  std::string stored;
  for (const uint32_t checksum : checksums_) append_value(stored, checksum ^ salt);
  checksums_.clear();
  return stored;
}

std::string shard_digest(const Checksummer& tokens, const Checksummer& index,
                         const Checksummer* mask) {
  return digest_of(tokens.digest() + index.digest() + (mask != nullptr ? mask->digest() : ""));
}

uint32_t salt_from(const std::string& digest) { return crc32c(digest); }

}  // namespace headrace
