#include "dataset/mds.h"

#include <algorithm>

#include "base/process.h"
#include "base/text.h"
#include "base/workers.h"
#include "dataset/mds_pair.h"

namespace headrace {
namespace {

constexpr uint64_t kLargestIndexBytes = 256 * kMiB;
constexpr uint64_t kSampledBytes = 4 * kKiB;
constexpr unsigned kRemoteThreads = 32;

std::shared_ptr<const Reader> open_raw(const Place& folder, const MdsShard& shard) {
  const Place file = folder / shard.name;
  if (!shard.compressed_name.empty() && !file.stat()) {
    throw Error(Code::kUnsupported, "{}: is compressed, so it cannot be read in place",
                (folder / shard.compressed_name).key)
        .with_hint(fmt::format("decompress each shard beside it, as {}; {} can stay as it is",
                               quote(file.name()), kMdsIndexName));
  }
  return file.open();
}

std::string digest_samples(const Shard& shard, const std::string& hashes) {
  const uint64_t size = shard.tokens.size();
  const uint64_t sampled = std::min(size, kSampledBytes);
  Digest digest;
  digest.update(shard.map->encode() + hashes);
  std::string scratch;
  digest.update(shard.tokens.read({0, sampled}, scratch));
  digest.update(shard.tokens.read({size - sampled, size}, scratch));
  return digest.hex();
}

BareShard open_shard(const Place& folder, const MdsShard& listed) {
  const auto file = open_raw(folder, listed);
  const auto map = std::make_shared<const MdsMap>(MdsMap::scan(*file, listed));
  const MdsPair pair = as_pair(file, map, listed.tokens.dtype->type, listed.tokens);
  const Shard shard{{pair.tokens, {}}, {{pair.index, {}}, pair.tokens->info()}, {}, map};
  return {.place = folder / listed.name,
          .info = {.pair = listed.name,
                   .documents = map->samples(),
                   .tokens = map->tokens(),
                   .index_bytes = pair.index->info().size,
                   .digest = digest_samples(shard, listed.hashes),
                   .mds_bytes = listed.bytes},
          .shard = shard};
}

// Gives every shard the type of the first in its folder, since a merged index joins the work of
// several writers, and checks that they are of one kind.
void settle_types(std::vector<MdsShard>& shards, const Place& index) {
  const MdsColumn& first = shards.front().tokens;
  std::map<std::string, const MdsDtype*> by_folder;
  for (MdsShard& shard : shards) {
    MdsColumn& column = shard.tokens;
    if (column.dtype == nullptr) {
      const MdsDtype*& found = by_folder[shard.name.substr(0, shard.name.rfind('/') + 1)];
      if (found == nullptr) found = find_mds_dtype(*open_raw(index.parent(), shard), shard);
      column.dtype = found;
    }
    if (column.dtype->type == first.dtype->type && column.name == first.name) continue;
    throw Error(Code::kInvalid, "{}: {} has {} tokens in {}, and {} has {} in {}", index.key,
                quote(shard.name), column.dtype->name, quote(column.name),
                quote(shards.front().name), first.dtype->name, quote(first.name));
  }
}

}  // namespace

std::optional<Place> find_mds_index(const Place& place) {
  const Place index = place.name() == kMdsIndexName ? place : place / kMdsIndexName;
  return index.stat() ? std::optional(index) : std::nullopt;
}

MdsFolder open_mds(const Place& index, const MdsChoice& choice, uint64_t most_fetched_bytes) {
  std::vector<MdsShard> listed = parse_mds_index(index.read(kLargestIndexBytes), index.key, choice);
  uint64_t scanned_bytes = 0;
  for (const MdsShard& shard : listed) {
    if (MdsMap::needs_every_sample(shard.tokens)) scanned_bytes += shard.bytes;
  }
  if (index.is_remote() && scanned_bytes > most_fetched_bytes) {
    throw Error(Code::kUnsupported,
                "{}: several columns vary in size, so finding the tokens means fetching {}",
                index.key, format_size(scanned_bytes))
        .with_hint("do that once, with `headrace index FOLDER -o OUT`, and use OUT");
  }
  settle_types(listed, index);
  std::vector<std::unique_ptr<BareShard>> opened(listed.size());
  parallel_for(listed.size(), index.is_remote() ? kRemoteThreads : available_cores(),
               [&](size_t i) {
                 opened[i] = std::make_unique<BareShard>(open_shard(index.parent(), listed[i]));
               });
  MdsFolder folder{.column = listed.front().tokens.name};
  folder.shards.reserve(opened.size());
  for (const auto& shard : opened) folder.shards.push_back(std::move(*shard));
  return folder;
}

}  // namespace headrace
