#include "dataset/dataset.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "dataset/mds.h"
#include "dataset/mds_pair.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestManifestBytes = 256 * kMiB;
// One listing checks the files of a remote dataset, in a request for each 250 shards.
constexpr size_t kMostListedShards = 1000;
// Every rank would fetch this much, each time that it starts.
constexpr uint64_t kMostScannedBytes = 256 * kMiB;

size_t shard_at(const std::vector<uint64_t>& firsts, uint64_t value) {
  return std::ranges::upper_bound(firsts, value) - firsts.begin() - 1;
}

void expect_size(const ObjectInfo& file, uint64_t expected_bytes) {
  if (file.size != expected_bytes) {
    throw Error(Code::kCorrupt, "{}: {}: it has {} bytes, and the manifest says {}", file.key,
                file.size < expected_bytes ? "is cut short" : "is not this dataset's",
                format_count(file.size), format_count(expected_bytes));
  }
}

// Where the checksums of each of a shard's files start in its .sum. The tokens' come first.
struct SumLayout {
  SumLayout(const ShardInfo& shard, const Manifest& manifest)
      : index(checksum_bytes(shard.tokens * width_of(manifest.token_type))),
        origins(index + checksum_bytes(shard.index_bytes)),
        mask(origins + checksum_bytes(shard.origins_bytes)),
        end(mask + (manifest.chat ? checksum_bytes(mask_bytes(shard.tokens)) : 0)) {}

  uint64_t index;
  uint64_t origins;
  uint64_t mask;
  uint64_t end;
};

// Requests overlap; local reads are quicker than starting threads.
unsigned threads_for(const Place& place) { return place.is_far() ? 32 : 1; }

std::string digest_samples(const Shard& shard, unsigned threads) {
  constexpr uint64_t kSamples = 16;
  constexpr uint64_t kSampleBytes = 16 * kKiB;
  std::vector<std::string> samples(2 * kSamples);
  parallel_for(samples.size(), threads, [&](size_t i) {
    const CheckedFile& file = i < kSamples ? shard.tokens : shard.index.file();
    const uint64_t size = std::min(kSampleBytes, file.size());
    const uint64_t at = (file.size() - size) * (i % kSamples) / (kSamples - 1);
    std::string scratch;
    if (i % kSamples == 0) samples[i] = std::to_string(file.size());
    samples[i] += file.read({at, at + size}, scratch);
  });
  Digest digest;
  for (const std::string& sample : samples) digest.update(sample);
  return digest.hex();
}

// It is taken at its word: to keys that may not list, S3 denies a look at what does not exist.
bool names_remote_index(const Place& place) {
  return place.is_remote() && place.key.ends_with(".idx");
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
  if (names_remote_index(place) || ((place.key.ends_with(".idx") || place.key.ends_with(".bin")) &&
                                    !place.with_suffix(".idx").stat())) {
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

Dataset::Dataset(const Place& place, const Opener& opener)
    : place_(place.name() == kManifestName ? place.parent() : place) {
  const auto manifest = names_remote_index(place_) ? std::nullopt : (place_ / kManifestName).stat();
  if (manifest) {
    open_manifest(*manifest);
  } else if (const auto prefix = find_pair(place_)) {
    open_bare_pair(*prefix);
  } else if (const auto index = find_mds_index(place_)) {
    open_bare_mds(*index);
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
  find_pairs(opener);
}

void Dataset::open_manifest(const ObjectInfo& file) {
  if (file.size > kLargestManifestBytes) {
    throw Error(Code::kInvalid, "{}: is {}, and the limit for such a file is {}", file.key,
                format_size(file.size), format_size(kLargestManifestBytes));
  }
  const auto reader = place_.store->open_version(file);
  try {
    manifest_ = decode_manifest(read_range(*reader, {0, file.size}), file.key);
  } catch (const Error& problem) {
    // It may have been damaged on the way here.
    if (problem.code() != Code::kCorrupt || !reader->forget({0, file.size})) throw;
    manifest_ = decode_manifest(read_range(*reader, {0, file.size}), file.key);
  }
  shards_.resize(manifest_.shards.size());
}

void Dataset::open_bare_pair(const Place& prefix) {
  place_ = prefix;
  has_checksums_ = false;
  const auto bin = prefix.with_suffix(".bin").open();
  const Shard& shard = *shards_.emplace_back(std::make_unique<const Shard>(
      Shard{{bin, {}}, {{prefix.with_suffix(".idx").open(), {}}, bin->info()}}));
  manifest_.token_type = shard.index.token_type();
  manifest_.shards.push_back({.pair = prefix.key,
                              .documents = shard.index.documents(),
                              .tokens = shard.index.tokens(),
                              .index_bytes = shard.index.file().size(),
                              .digest = digest_samples(shard, threads_for(prefix))});
}

void Dataset::open_bare_mds(const Place& index) {
  place_ = index.parent();
  has_checksums_ = false;
  MdsFolder folder = open_mds(index, {}, kMostScannedBytes);
  manifest_.mds = {folder.column};
  manifest_.token_type = folder.shards.front().shard.index.token_type();
  for (BareShard& bare : folder.shards) {
    manifest_.shards.push_back(std::move(bare.info));
    shards_.push_back(std::make_unique<const Shard>(std::move(bare.shard)));
  }
}

void Dataset::find_pairs(const Opener& opener) {
  for (const ShardInfo& shard : manifest_.shards) {
    if (!has_checksums_) {
      pairs_.push_back(manifest_.mds ? place_ / shard.pair : place_);
    } else if (!has_scheme(shard.pair) && !(place_.is_remote() && shard.pair.starts_with('/'))) {
      pairs_.push_back(place_ / shard.pair);
    } else if (opener) {
      pairs_.push_back(opener(shard.pair));
    } else {
      throw Error(Code::kUnsupported, "{}: its tokens are in another store, at {}", place_.key,
                  shard.pair);
    }
  }
  const auto remote = std::ranges::find_if(pairs_, &Place::is_far);
  if (remote != pairs_.end()) remote_pair_ = &*remote;
}

std::shared_ptr<Reader> Dataset::open_sized(const Place& file, uint64_t expected_bytes) const {
  std::unique_lock lock(mutex_);
  const auto listed = listed_.find(file.key);
  const bool is_listed = listed != listed_.end() && file.store == place_.store;
  lock.unlock();
  auto reader = is_listed ? file.store->open_version(listed->second) : file.open();
  expect_size(reader->info(), expected_bytes);
  return reader;
}

void Dataset::check_shards(size_t count) const {
  if (remote_pair_ == nullptr) {
    for (size_t number = 0; number < std::min(count, shards_.size()); ++number) shard(number);
  }
  if (!place_.is_remote() || !has_checksums_ || shards_.size() > kMostListedShards) return;
  try {
    const std::vector<ObjectInfo> files = place_.store->list(place_.key);
    const std::lock_guard lock(mutex_);
    for (const ObjectInfo& file : files) {
      if (!file.is_folder) listed_.emplace(file.key, file);
    }
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
    return;  // The right to read need not include the right to list.
  }
  for (size_t number = 0; number < shards_.size(); ++number) {
    const ShardInfo& info = manifest_.shards[number];
    checksums_of(number);
    if (has_masks()) open_sized(place_ / (shard_name(number) + ".mask"), mask_bytes(info.tokens));
    if (pairs_[number].parent().key != place_.key) continue;
    if (manifest_.mds) {
      open_sized(pairs_[number], info.mds_bytes);
      continue;
    }
    open_sized(pairs_[number].with_suffix(".bin"), info.tokens * width_of(manifest_.token_type));
    open_sized(pairs_[number].with_suffix(".idx"), info.index_bytes);
  }
}

CheckedFile::Checksums Dataset::checksums_of(size_t shard) const {
  const ShardInfo& info = manifest_.shards[shard];
  return {.file = open_sized(place_ / (shard_name(shard) + ".sum"), SumLayout(info, manifest_).end),
          .salt = info.salt};
}

std::vector<Place> Dataset::files_of(size_t shard) const {
  if (manifest_.mds) return {pairs_[shard]};
  return {pairs_[shard].with_suffix(".bin"), pairs_[shard].with_suffix(".idx")};
}

Interval Dataset::stored_bytes(const Extent& extent) const {
  if (!manifest_.mds) return extent.bytes;
  const size_t width = width_of(manifest_.token_type);
  return headrace::stored_bytes(*shard(extent.shard).map,
                                {extent.bytes.begin / width, extent.bytes.end / width}, width);
}

std::shared_ptr<const MdsMap> Dataset::open_map(size_t number) const {
  const ShardInfo& info = manifest_.shards[number];
  const Place file = place_ / (shard_name(number) + ".map");
  const auto reader = file.open();
  const Interval all{0, std::min(reader->info().size, 8 + (sizeof(MdsMap::Run) * info.documents))};
  const auto decode = [&] {
    auto map = std::make_shared<const MdsMap>(MdsMap::decode(
        read_range(*reader, all), file.key, info.mds_bytes, width_of(manifest_.token_type)));
    if (map->samples() != info.documents || map->tokens() != info.tokens) {
      throw Error(Code::kCorrupt, "{}: is not the map that the manifest lists", file.key);
    }
    return map;
  };
  try {
    return decode();
  } catch (const Error& problem) {
    // It may have been damaged on the way here.
    if (problem.code() != Code::kCorrupt || !reader->forget(all)) throw;
    return decode();
  }
}

std::unique_ptr<const Shard> Dataset::open_shard(size_t number) const {
  const ShardInfo& info = manifest_.shards[number];
  const Place& pair = pairs_[number];
  const TokenType type = manifest_.token_type;
  const auto map = manifest_.mds ? open_map(number) : nullptr;
  const auto [bin, idx] =
      map ? as_pair(open_sized(pair, info.mds_bytes), map, type, std::nullopt)
          : MdsPair{open_sized(pair.with_suffix(".bin"), info.tokens * width_of(type)),
                    open_sized(pair.with_suffix(".idx"), info.index_bytes)};
  expect_size(idx->info(), info.index_bytes);
  CheckedFile::Checksums checksums = checksums_of(number);
  const CheckedFile tokens(bin, checksums);
  const SumLayout sums(info, manifest_);
  checksums.offset = sums.index;
  auto shard = std::make_unique<Shard>(Shard{tokens, {{idx, checksums}, bin->info()}, {}, map});
  if (has_masks()) {
    checksums.offset = sums.mask;
    shard->mask = {open_sized(place_ / (shard_name(number) + ".mask"), mask_bytes(info.tokens)),
                   checksums};
  }
  if (shard->index.documents() != info.documents ||
      shard->index.token_type() != manifest_.token_type) {
    throw Error(Code::kCorrupt, "{}: is not the index that the manifest lists", idx->info().key);
  }
  return shard;
}

const Shard& Dataset::shard(size_t number) const {
  std::unique_lock lock(mutex_);
  if (shards_[number]) return *shards_[number];
  wait_interruptibly(opened_, lock, [&] { return !opening_.contains(number); });
  if (shards_[number]) return *shards_[number];
  opening_.insert(number);
  lock.unlock();
  std::unique_ptr<const Shard> opened;
  std::exception_ptr failure;
  try {
    opened = open_shard(number);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  opening_.erase(number);
  opened_.notify_all();
  if (failure) std::rethrow_exception(failure);
  shards_[number] = std::move(opened);
  return *shards_[number];
}

CheckedFile Dataset::open_origins(size_t shard) const {
  const uint64_t size = manifest_.shards[shard].origins_bytes;
  CheckedFile::Checksums checksums = checksums_of(shard);
  checksums.offset = SumLayout(manifest_.shards[shard], manifest_).origins;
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

Interval Dataset::tokens_of(uint64_t document) const {
  if (document >= documents()) {
    throw Error(Code::kUsage, "{}: has no document {}; they are numbered from 0 to {}", place_.key,
                document, documents() - 1);
  }
  const std::vector<uint64_t> starts = of_documents({document, document + 1}).starts;
  return {starts[0], starts[1]};
}

std::vector<int64_t> Dataset::read_document(uint64_t document) const {
  const Interval tokens = tokens_of(document);
  std::vector<int64_t> ids(tokens.size());
  if (ids.empty()) return ids;
  const Extent extent = extents(tokens).front();
  std::string scratch;
  const std::string_view stored = shard(extent.shard).tokens.read(extent.bytes, scratch);
  widen(manifest_.token_type, stored.data(), ids.size(), ids.data());
  return ids;
}

std::vector<uint8_t> Dataset::read_mask(uint64_t document) const {
  const Interval tokens = tokens_of(document);
  std::vector<uint8_t> mask(tokens.size(), 1);
  if (mask.empty() || !has_masks()) return mask;
  const size_t number = shard_of_document(document);
  const uint64_t first = tokens.begin - first_tokens_[number];
  std::string scratch;
  const std::string_view bits =
      shard(number).mask.read({first / 8, mask_bytes(first + mask.size())}, scratch);
  for (size_t i = 0, bit = first % 8; i < mask.size(); ++i, ++bit) {
    mask[i] = (static_cast<uint8_t>(bits[bit / 8]) >> (bit % 8)) & 1U;
  }
  return mask;
}

}  // namespace headrace
