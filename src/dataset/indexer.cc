#include "dataset/indexer.h"

#include <algorithm>
#include <set>

#include "dataset/dataset.h"
#include "dataset/verify.h"
#include "store/glob.h"

namespace headrace {
namespace {

std::vector<Place> find_pairs(const std::vector<Place>& patterns) {
  std::vector<Place> pairs;
  std::set<std::string> seen;
  for (const Place& pattern : patterns) {
    std::vector<Place> found;
    if (const auto pair = find_pair(pattern)) {
      found.push_back(*pair);
    } else {
      for (const ObjectInfo& file : find_files(pattern)) {
        if (!file.key.ends_with(".idx") && !file.key.ends_with(".bin")) continue;
        if (const auto other = find_pair({pattern.store, file.key})) found.push_back(*other);
      }
    }
    if (found.empty()) {
      throw Error(Code::kNotFound, "{}: names no Megatron .bin/.idx pair", pattern.key);
    }
    std::ranges::copy_if(found, std::back_inserter(pairs),
                         [&](const Place& pair) { return seen.insert(pair.key).second; });
  }
  return pairs;
}

class Indexer {
 public:
  Indexer(Manifest& manifest, uint64_t total_bytes, const Progress& progress)
      : manifest_(manifest), total_bytes_(total_bytes), progress_(progress) {}

  void add(const Dataset& pair, const Place& output) {
    const Shard& shard = pair.shard(0);
    ShardInfo info = pair.manifest().shards.front();
    if (pair.place().parent().key == output.key) info.pair = pair.place().name();
    info.salt = salt_from(info.digest);
    scan_index(shard.index, [&](const std::vector<uint64_t>& starts) {
      for (size_t i = 1; i < starts.size(); ++i) {
        lengths_.add(static_cast<uint32_t>(starts[i] - starts[i - 1]));
      }
      progress_(done_bytes_, total_bytes_);
    });
    const auto checksums = (output / (shard_name(manifest_.shards.size()) + ".sum")).create();
    const Checksummer tokens = read_all(shard.tokens, info.salt, *checksums, manifest_.tokenizer);
    const Checksummer index = read_all(shard.index.file(), info.salt, *checksums, std::nullopt);
    checksums->commit();
    info.digest = shard_digest(tokens, index);
    manifest_.shards.push_back(std::move(info));
    manifest_.lengths = lengths_;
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
      progress_(done_bytes_ += bytes.size(), total_bytes_);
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

  Manifest& manifest_;
  uint64_t total_bytes_;
  const Progress& progress_;
  uint64_t done_bytes_ = 0;
  LengthStatistics lengths_;
  std::vector<int64_t> ids_;
};

}  // namespace

Manifest index_pairs(const std::vector<Place>& patterns, const Place& output,
                     const std::optional<TokenizerInfo>& tokenizer, const Progress& progress) {
  Manifest manifest{.tokenizer = tokenizer};
  std::vector<std::unique_ptr<Dataset>> pairs;
  uint64_t total_bytes = 0;
  for (const Place& prefix : find_pairs(patterns)) {
    const Dataset& pair =
        *pairs.emplace_back(std::make_unique<Dataset>(prefix.with_suffix(".idx")));
    const TokenType type = pair.manifest().token_type;
    if (pairs.size() > 1 && type != manifest.token_type) {
      throw Error(Code::kInvalid, "{}: holds {} tokens, and {} holds {}", prefix.key, name_of(type),
                  pairs.front()->place().key, name_of(manifest.token_type));
    }
    manifest.token_type = type;
    total_bytes += pair.shard(0).tokens.size() + pair.shard(0).index.file().size();
  }

  const auto claim = output.store->claim(output.key);
  if ((output / kManifestName).stat() || (output / kUnfinishedName).stat()) {
    throw Error(Code::kExists, "{}: already holds a dataset", output.key)
        .with_hint("choose another output, or remove that folder");
  }
  Indexer indexer(manifest, total_bytes, progress);
  for (const auto& pair : pairs) indexer.add(*pair, output);
  (output / kManifestName).write(encode_manifest(manifest), IfExists::kFail);
  return manifest;
}

}  // namespace headrace
