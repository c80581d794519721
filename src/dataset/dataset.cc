#include "dataset/dataset.h"

#include <algorithm>

#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestManifestBytes = 256 * kMiB;

size_t shard_at(const std::vector<uint64_t>& firsts, uint64_t value) {
  return std::ranges::upper_bound(firsts, value) - firsts.begin() - 1;
}

std::shared_ptr<Reader> open_sized(const Place& place, uint64_t expected_bytes) {
  auto reader = place.open();
  const uint64_t size = reader->info().size;
  if (size != expected_bytes) {
    throw Error(Code::kCorrupt, "{}: {}: it has {} bytes, and the manifest says {}", place.key,
                size < expected_bytes ? "is cut short" : "is not this dataset's",
                format_count(size), format_count(expected_bytes));
  }
  return reader;
}

void digest_samples(const CheckedFile& file, Digest& digest) {
  constexpr uint64_t kSamples = 16;
  constexpr uint64_t kSampleBytes = 16 * kKiB;
  digest.update(std::to_string(file.size()));
  std::string scratch;
  const uint64_t size = std::min(kSampleBytes, file.size());
  for (uint64_t i = 0; i < kSamples; ++i) {
    const uint64_t at = (file.size() - size) * i / (kSamples - 1);
    digest.update(file.read({at, at + size}, scratch));
  }
}

Error no_dataset(const Place& place) {
  const auto info = place.stat();
  if (!info) return {Code::kNotFound, "{}: no such dataset or Megatron pair", place.key};
  if (!info->is_folder) {
    return Error(Code::kInvalid, "{}: is not a dataset", place.key)
        .with_hint("`headrace prepare` turns text into one");
  }
  if ((place / kUnfinishedName).stat()) {
    return Error(Code::kNotFound, "{}: is unfinished", place.key)
        .with_hint("run the same `headrace prepare` again; it goes on where it stopped");
  }
  return Error(Code::kNotFound, "{}: is not a dataset: it has no {}", place.key, kManifestName)
      .with_hint("for a Megatron pair, give the path of its .idx");
}

}  // namespace

std::optional<Place> find_pair(const Place& place) {
  Place prefix = place;
  if ((place.key.ends_with(".idx") || place.key.ends_with(".bin")) &&
      !place.with_suffix(".idx").stat()) {
    prefix.key.resize(prefix.key.size() - 4);
  }
  const bool has_index = prefix.with_suffix(".idx").stat().has_value();
  const bool has_tokens = prefix.with_suffix(".bin").stat().has_value();
  if (has_index != has_tokens) {
    throw Error(Code::kNotFound, "{}{}: is missing, and a Megatron pair needs both files",
                prefix.key, has_index ? ".bin" : ".idx");
  }
  return has_index ? std::optional(prefix) : std::nullopt;
}

Dataset::Dataset(const Place& place)
    : place_(place.name() == kManifestName ? place.parent() : place) {
  if ((place_ / kManifestName).stat()) {
    open_manifest(place_ / kManifestName);
  } else if (const auto prefix = find_pair(place_)) {
    open_bare_pair(*prefix);
  } else {
    throw no_dataset(place_);
  }
  Digest digest;
  for (const ShardInfo& shard : manifest_.shards) {
    first_documents_.push_back(first_documents_.back() + shard.documents);
    first_tokens_.push_back(first_tokens_.back() + shard.tokens);
    digest.update(shard.digest);
  }
  fingerprint_ = digest.hex();
}

void Dataset::open_manifest(const Place& file) {
  manifest_ = decode_manifest(file.read(kLargestManifestBytes), file.key);
  shards_.resize(manifest_.shards.size());
}

void Dataset::open_bare_pair(const Place& prefix) {
  place_ = prefix;
  has_checksums_ = false;
  const auto bin = prefix.with_suffix(".bin").open();
  const Shard& shard = *shards_.emplace_back(std::make_unique<const Shard>(
      Shard{{bin, {}}, {{prefix.with_suffix(".idx").open(), {}}, bin->info()}}));
  Digest digest;
  digest_samples(shard.tokens, digest);
  digest_samples(shard.index.file(), digest);
  manifest_.token_type = shard.index.token_type();
  manifest_.shards.push_back({.pair = prefix.key,
                              .documents = shard.index.documents(),
                              .tokens = shard.index.tokens(),
                              .index_bytes = shard.index.file().size(),
                              .digest = digest.hex()});
}

CheckedFile::Checksums Dataset::checksums_of(size_t shard) const {
  const ShardInfo& info = manifest_.shards[shard];
  const uint64_t size = checksum_bytes(info.tokens * width_of(manifest_.token_type)) +
                        checksum_bytes(info.index_bytes) + checksum_bytes(info.origins_bytes);
  return {.file = open_sized(place_ / (shard_name(shard) + ".sum"), size), .salt = info.salt};
}

std::unique_ptr<const Shard> Dataset::open_shard(size_t number) const {
  const ShardInfo& info = manifest_.shards[number];
  const Place pair = place_ / info.pair;
  const auto bin =
      open_sized(pair.with_suffix(".bin"), info.tokens * width_of(manifest_.token_type));
  const auto idx = open_sized(pair.with_suffix(".idx"), info.index_bytes);
  CheckedFile::Checksums checksums = checksums_of(number);
  const CheckedFile tokens(bin, checksums);
  checksums.offset = checksum_bytes(tokens.size());
  auto shard = std::make_unique<const Shard>(Shard{tokens, {{idx, checksums}, bin->info()}});
  if (shard->index.documents() != info.documents ||
      shard->index.token_type() != manifest_.token_type) {
    throw Error(Code::kCorrupt, "{}: is not the index that the manifest lists", idx->info().key);
  }
  return shard;
}

const Shard& Dataset::shard(size_t number) const {
  std::unique_lock lock(mutex_);
  if (shards_[number]) return *shards_[number];
  lock.unlock();
  auto opened = open_shard(number);
  lock.lock();
  if (!shards_[number]) shards_[number] = std::move(opened);
  return *shards_[number];
}

CheckedFile Dataset::open_origins(size_t shard) const {
  const uint64_t size = manifest_.shards[shard].origins_bytes;
  CheckedFile::Checksums checksums = checksums_of(shard);
  checksums.offset = checksums.file->info().size - checksum_bytes(size);
  return {open_sized(place_ / (shard_name(shard) + ".src"), size), checksums};
}

size_t Dataset::shard_of_document(uint64_t document) const {
  return shard_at(first_documents_, document);
}

void Dataset::append_starts(size_t shard, Interval documents, DocumentStarts& result) const {
  const std::vector<uint64_t> starts = this->shard(shard).index.starts(documents);
  if (!result.starts.empty()) result.starts.pop_back();
  for (const uint64_t start : starts) result.starts.push_back(first_tokens_[shard] + start);
}

DocumentStarts Dataset::of_documents(Interval documents) const {
  DocumentStarts result{.first_document = documents.begin};
  for (size_t s = shard_of_document(documents.begin); first_documents_[s] < documents.end; ++s) {
    const uint64_t first = first_documents_[s];
    append_starts(s,
                  {std::max(documents.begin, first) - first,
                   std::min(documents.end, first_documents_[s + 1]) - first},
                  result);
  }
  return result;
}

DocumentStarts Dataset::covering(Interval tokens) const {
  // Documents with no tokens may lie between two shards' parts, so the ends are found first.
  const auto documents_in = [&](const Extent& extent) {
    const uint64_t first = first_tokens_[extent.shard];
    const Interval found =
        shard(extent.shard)
            .index.covering({extent.tokens.begin - first, extent.tokens.end - first});
    return Interval{first_documents_[extent.shard] + found.begin,
                    first_documents_[extent.shard] + found.end};
  };
  const std::vector<Extent> parts = extents(tokens);
  Interval documents = documents_in(parts.front());
  if (parts.size() > 1) documents.end = documents_in(parts.back()).end;
  DocumentStarts result = of_documents(documents);
  if (result.starts.front() > tokens.begin || result.starts.back() < tokens.end) {
    throw Error(Code::kCorrupt, "{}: is damaged: its offsets are out of order",
                shard(parts.front().shard).index.file().key());
  }
  return result;
}

std::vector<Dataset::Extent> Dataset::extents(Interval tokens) const {
  const size_t width = width_of(manifest_.token_type);
  std::vector<Extent> result;
  for (size_t s = shard_at(first_tokens_, tokens.begin); first_tokens_[s] < tokens.end; ++s) {
    const uint64_t first = first_tokens_[s];
    const Interval part{std::max(tokens.begin, first), std::min(tokens.end, first_tokens_[s + 1])};
    result.push_back({s, part, {(part.begin - first) * width, (part.end - first) * width}});
  }
  return result;
}

std::vector<int64_t> Dataset::read_document(uint64_t document) const {
  if (document >= documents()) {
    throw Error(Code::kUsage, "{}: has no document {}; they are numbered from 0 to {}", place_.key,
                document, documents() - 1);
  }
  const std::vector<uint64_t> starts = of_documents({document, document + 1}).starts;
  std::vector<int64_t> ids(starts[1] - starts[0]);
  if (ids.empty()) return ids;
  const Extent extent = extents({starts[0], starts[1]}).front();
  std::string scratch;
  const std::string_view stored = shard(extent.shard).tokens.read(extent.bytes, scratch);
  widen(manifest_.token_type, stored.data(), ids.size(), ids.data());
  return ids;
}

}  // namespace headrace
