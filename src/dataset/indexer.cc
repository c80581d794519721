#include "dataset/indexer.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "base/workers.h"
#include "dataset/dataset.h"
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
      throw Error(Code::kNotFound, "{}: names no Megatron .bin/.idx pair", pattern.key);
    }
    std::ranges::copy_if(found, std::back_inserter(pairs),
                         [&](const Place& pair) { return seen.insert(identity_of(pair)).second; });
  }
  return pairs;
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

  ShardInfo index(const Dataset& pair, const Place& output, size_t number,
                  LengthStatistics& lengths) {
    const Shard& shard = pair.shard(0);
    ShardInfo info = pair.manifest().shards.front();
    const bool is_beside = identity_of(pair.place().parent()) == identity_of(output);
    info.pair = is_beside ? std::string(pair.place().name()) : pair.place().typed();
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
    const auto stray = std::ranges::find_if(
        ids_, [&](int64_t id) { return static_cast<uint64_t>(id) >= tokenizer.vocab_size; });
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
                     const std::optional<TokenizerInfo>& tokenizer, const Progress& progress) {
  Manifest manifest{.tokenizer = tokenizer};
  const std::vector<Place> prefixes = find_pairs(patterns);
  const auto local = std::ranges::find_if_not(prefixes, &Place::is_remote);
  if (output.is_remote() && local != prefixes.end()) {
    throw Error(Code::kUsage, "{}: is on this host, where the readers of {} could not find it",
                local->key, output.key)
        .with_hint("copy the pair there with `headrace cp`, and index the copy");
  }
  const unsigned threads = std::ranges::any_of(prefixes, &Place::is_remote)
                               ? kPairsAtOnce
                               : std::min(available_cores(), kPairsAtOnce);
  std::vector<std::unique_ptr<Dataset>> pairs(prefixes.size());
  parallel_for(pairs.size(), threads, [&](size_t i) {
    pairs[i] = std::make_unique<Dataset>(prefixes[i].with_suffix(".idx"));
  });
  manifest.token_type = pairs.front()->manifest().token_type;
  uint64_t total_bytes = 0;
  for (const auto& pair : pairs) {
    if (const TokenType type = pair->manifest().token_type; type != manifest.token_type) {
      throw Error(Code::kInvalid, "{}: holds {} tokens, and {} holds {}", pair->place().key,
                  name_of(type), pairs.front()->place().key, name_of(manifest.token_type));
    }
    total_bytes += pair->shard(0).tokens.size() + pair->shard(0).index.file().size();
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
