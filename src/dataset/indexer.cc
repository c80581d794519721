#include "dataset/indexer.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "base/workers.h"
#include "dataset/mds.h"
#include "dataset/mds_map.h"
#include "dataset/verify.h"
#include "store/glob.h"

namespace headrace {
namespace {

constexpr unsigned kPairsAtOnce = 16;

// Equal keys on two servers are two files.
std::string identity_of(const Place& place) { return place.store->server() + " " + place.key; }

std::vector<Place> pairs_among(const Place& pattern) {
  std::vector<std::string> keys;
  for (ObjectInfo& file : find_files(pattern)) {
    if (file.key.ends_with(".idx") || file.key.ends_with(".bin"))
      keys.push_back(std::move(file.key));
  }
  const std::set<std::string> listed(keys.begin(), keys.end());
  std::vector<std::optional<Place>> found(keys.size());
  parallel_for(keys.size(), pattern.is_remote() ? kPairsAtOnce : 1, [&](size_t i) {
    const Place prefix{pattern.store, keys[i].substr(0, keys[i].size() - 4)};
    const bool has_both =
        listed.contains(prefix.key + ".idx") && listed.contains(prefix.key + ".bin");
    found[i] = has_both ? prefix : find_pair({pattern.store, keys[i]});
  });
  std::vector<Place> pairs;
  for (const std::optional<Place>& pair : found) {
    if (pair) pairs.push_back(*pair);
  }
  return pairs;
}

std::vector<Place> find_pairs(const std::vector<Place>& patterns) {
  std::vector<Place> pairs;
  std::set<std::string> seen;
  for (const Place& pattern : patterns) {
    const std::optional<Place> named = find_pair(pattern);
    const std::vector<Place> found = named ? std::vector{*named} : pairs_among(pattern);
    if (found.empty()) {
      throw Error(Code::kNotFound,
                  "{}: names no Megatron .bin/.idx pair, and no MDS folder or media", pattern.key);
    }
    std::ranges::copy_if(found, std::back_inserter(pairs),
                         [&](const Place& pair) { return seen.insert(identity_of(pair)).second; });
  }
  return pairs;
}

// None unless the patterns stand for MDS folders.
std::vector<Place> find_mds_indexes(const std::vector<Place>& patterns) {
  std::vector<Place> indexes;
  std::set<std::string> seen;
  const Place* other = nullptr;
  for (const Place& pattern : patterns) {
    bool any = false;
    const auto look_at = [&](const Place& place) {
      const std::optional<Place> index = find_mds_index(place);
      any = any || index;
      if (index && seen.insert(identity_of(*index)).second) indexes.push_back(*index);
    };
    const bool names_pairs = pattern.key.ends_with(".idx") || pattern.key.ends_with(".bin");
    if (!names_pairs && !find_pair(pattern)) look_at(pattern);
    if (!names_pairs && !any && fixed_folder(pattern)) {
      for (const ObjectInfo& match : find_matches(pattern, Links::kFollow)) {
        const Place place{pattern.store, match.key};
        if (match.is_folder || place.name() == kMdsIndexName) look_at(place);
      }
    }
    if (!any) other = &pattern;
  }
  if (other != nullptr && !indexes.empty()) {
    throw Error(Code::kInvalid, "{}: has no {}, and MDS shards go with no other kind", other->key,
                kMdsIndexName);
  }
  return indexes;
}

using Bare = std::vector<std::unique_ptr<const BareShard>>;

Bare open_pairs(const std::vector<Place>& prefixes, unsigned threads) {
  Bare pairs(prefixes.size());
  parallel_for(pairs.size(), threads, [&](size_t i) {
    const Dataset pair(prefixes[i].with_suffix(".idx"));
    pairs[i] = std::make_unique<const BareShard>(
        BareShard{pair.place(), pair.manifest().shards.front(), pair.shard(0)});
  });
  return pairs;
}

Bare open_folders(const std::vector<Place>& indexes, const MdsChoice& choice, Manifest& manifest) {
  Bare shards;
  std::set<std::string> seen;  // A merged index lists its subfolders' shards again.
  for (const Place& index : indexes) {
    MdsFolder folder = open_mds(index, choice, kNever);
    if (!manifest.mds) manifest.mds = {folder.column};
    for (BareShard& shard : folder.shards) {
      if (!seen.insert(identity_of(shard.place)).second) continue;
      shards.push_back(std::make_unique<const BareShard>(std::move(shard)));
    }
  }
  return shards;
}

// From the output, so that a folder which holds both can be moved.
std::string name_from(const Place& output, const BareShard& bare) {
  const std::string inside = identity_of(output / "");
  const std::string whole = identity_of(bare.place);
  const bool is_beside = identity_of(bare.place.parent()) == identity_of(output);
  if (is_beside) return std::string(bare.place.name());
  return bare.shard.map && whole.starts_with(inside) ? whole.substr(inside.size())
                                                     : bare.place.typed();
}

void add_lengths(LengthStatistics& sum, const LengthStatistics& part) {
  sum.shortest = std::min(sum.shortest, part.shortest);
  sum.longest = std::max(sum.longest, part.longest);
  for (size_t i = 0; i < sum.by_digits.size(); ++i) sum.by_digits[i] += part.by_digits[i];
}

// Of one pair.
class Indexer {
 public:
  Indexer(const Manifest& manifest, std::atomic<uint64_t>& done_bytes)
      : manifest_(manifest), done_bytes_(done_bytes) {}

  ShardInfo index(const BareShard& pair, const Place& output, size_t number,
                  LengthStatistics& lengths) {
    const Shard& shard = pair.shard;
    ShardInfo info = pair.info;
    info.pair = name_from(output, pair);
    info.salt = salt_from(info.digest);
    scan_index(shard.index, [&](const std::vector<uint64_t>& starts) {
      for (size_t i = 1; i < starts.size(); ++i) {
        lengths.add(static_cast<uint32_t>(starts[i] - starts[i - 1]));
      }
      check_interrupt();
    });
    const auto checksums = (output / (shard_name(number) + ".sum")).create();
    const Checksummer tokens = read_all(shard.tokens, info.salt, *checksums, manifest_.tokenizer);
    const Checksummer index = read_all(shard.index.file(), info.salt, *checksums, std::nullopt);
    checksums->commit();
    if (shard.map) (output / (shard_name(number) + ".map")).write(shard.map->encode());
    info.digest = shard_digest(tokens, index);
    return info;
  }

 private:
  Checksummer read_all(const CheckedFile& file, uint32_t salt, Writer& checksums,
                       const std::optional<TokenizerInfo>& tokenizer) {
    Checksummer checksummer;
    std::string scratch;
    for (uint64_t at = 0; at < file.size(); at += kMiB) {
      const std::string_view bytes = file.read({at, std::min(at + kMiB, file.size())}, scratch);
      if (tokenizer) check_ids(bytes, file, at, *tokenizer);
      checksummer.update(bytes);
      checksums.append(checksummer.take(salt, at + bytes.size() == file.size()));
      done_bytes_ += bytes.size();
      check_interrupt();
    }
    return checksummer;
  }

  // The one sign that a pair can give of having been made by another tokenizer.
  void check_ids(std::string_view bytes, const CheckedFile& file, uint64_t at,
                 const TokenizerInfo& tokenizer) {
    const size_t width = width_of(manifest_.token_type);
    ids_.resize(bytes.size() / width);
    widen(manifest_.token_type, bytes.data(), ids_.size(), ids_.data());
    const auto stray = std::ranges::find_if(ids_, [&](int64_t id) {
      return id < 0 || std::cmp_greater_equal(id, tokenizer.vocab_size);
    });
    if (stray == ids_.end()) return;
    throw Error(Code::kInvalid, "{}: token {} is id {}, and the tokenizer {} has only {}",
                file.key(), (at / width) + (stray - ids_.begin()), *stray, tokenizer.name,
                tokenizer.vocab_size);
  }

  const Manifest& manifest_;
  std::atomic<uint64_t>& done_bytes_;
  std::vector<int64_t> ids_;
};

}  // namespace

Manifest index_pairs(const std::vector<Place>& patterns, const Place& output,
                     const std::optional<TokenizerInfo>& tokenizer, const Progress& progress,
                     const MdsChoice& choice) {
  Manifest manifest{.tokenizer = tokenizer};
  const std::vector<Place> folders = find_mds_indexes(patterns);
  if (folders.empty() && !(choice.column.empty() && choice.dtype.empty())) {
    throw Error(Code::kUsage, "--column and --dtype go with MDS shards, and {} has no {}",
                patterns.front().key, kMdsIndexName);
  }
  const std::vector<Place> places = folders.empty() ? find_pairs(patterns) : folders;
  const auto local = std::ranges::find_if_not(places, &Place::is_remote);
  if (output.is_remote() && local != places.end()) {
    throw Error(Code::kUsage, "{}: is on this host, where the readers of {} could not find it",
                local->key, output.key)
        .with_hint("copy it there with `headrace cp`, and index the copy");
  }
  const unsigned threads = std::ranges::any_of(places, &Place::is_remote)
                               ? kPairsAtOnce
                               : std::min(available_cores(), kPairsAtOnce);
  Bare pairs =
      folders.empty() ? open_pairs(places, threads) : open_folders(places, choice, manifest);
  manifest.token_type = pairs.front()->shard.index.token_type();
  uint64_t total_bytes = 0;
  for (const auto& pair : pairs) {
    if (const TokenType type = pair->shard.index.token_type(); type != manifest.token_type) {
      throw Error(Code::kInvalid, "{}: holds {} tokens, and {} holds {}", pair->place.key,
                  name_of(type), pairs.front()->place.key, name_of(manifest.token_type));
    }
    total_bytes += pair->shard.tokens.size() + pair->shard.index.file().size();
  }

  const auto claim = output.store->claim(output.key);
  if ((output / kManifestName).stat() || (output / kUnfinishedName).stat()) {
    throw Error(Code::kExists, "{}: already holds a dataset", output.key)
        .with_hint("choose another output, or remove that folder");
  }
  manifest.shards.resize(pairs.size());
  std::vector<LengthStatistics> lengths(pairs.size());
  std::atomic<uint64_t> done_bytes = 0;
  const auto report = [&] { progress(done_bytes, total_bytes); };
  parallel_for(
      pairs.size(), threads,
      [&](size_t i) {
        manifest.shards[i] = Indexer(manifest, done_bytes).index(*pairs[i], output, i, lengths[i]);
        pairs[i].reset();
      },
      report);
  report();
  LengthStatistics& all = manifest.lengths.emplace();
  for (const LengthStatistics& part : lengths) add_lengths(all, part);
  (output / kManifestName).write(encode_manifest(manifest), IfExists::kFail);
  return manifest;
}

}  // namespace headrace
