#include "generated_store.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "base/random.h"
#include "dataset/manifest.h"
#include "dataset/megatron_index.h"

namespace headrace {
namespace {

constexpr uint64_t kShardDocuments = 325'000;
constexpr uint64_t kVocabulary = 128'256;

using Fill = std::function<void(uint64_t offset, std::span<char> out)>;

// All shards have the same lengths, and so the same index. Their tokens differ.
struct SharedIndex {
  SharedIndex() {
    std::vector<uint32_t> lengths(kShardDocuments);
    for (uint64_t i = 0; i < lengths.size(); ++i) {
      const auto uniform = [i](uint64_t key) {
        return (static_cast<double>(mix(key, i) >> 11U) + 1) / 0x1p53;
      };
      const double normal =
          std::sqrt(-2 * std::log(uniform(1))) * std::cos(2 * std::numbers::pi * uniform(2));
      lengths[i] = 2 + static_cast<uint32_t>(450 * std::exp(1.1 * normal));
      tokens += lengths[i];
    }
    write_megatron_index(TokenType::kInt32, lengths,
                         [this](std::string_view part) { bytes += part; });
  }

  std::string bytes;
  uint64_t tokens = 0;
};

const SharedIndex& shared_index() {
  static const SharedIndex index;
  return index;
}

// Fills any range of a file made of uint32s.
Fill of_words(std::function<uint32_t(uint64_t)> word_at) {
  return [word_at = std::move(word_at)](uint64_t offset, std::span<char> out) {
    std::vector<uint32_t> words(divide_up((offset % 4) + out.size(), 4));
    for (size_t i = 0; i < words.size(); ++i) words[i] = word_at((offset / 4) + i);
    std::copy_n(reinterpret_cast<const char*>(words.data()) + (offset % 4), out.size(), out.data());
  };
}

Fill of_text(std::string_view text) {
  return
      [text](uint64_t offset, std::span<char> out) { text.copy(out.data(), out.size(), offset); };
}

class GeneratedReader final : public Reader {
 public:
  GeneratedReader(ObjectInfo info, Fill fill, Traffic& traffic)
      : info_(std::move(info)), fill_(std::move(fill)), traffic_(traffic) {}

  const ObjectInfo& info() const override { return info_; }
  void read(uint64_t offset, std::span<char> out) const override {
    ++traffic_.requests;
    traffic_.bytes += out.size();
    fill_(offset, out);
  }

 private:
  ObjectInfo info_;
  Fill fill_;
  Traffic& traffic_;
};

class GeneratedStore final : public Store {
 public:
  GeneratedStore(const std::vector<uint64_t>& shards, Traffic& traffic) : traffic_(traffic) {
    for (const uint64_t count : shards) {
      Manifest manifest{.token_type = TokenType::kInt32,
                        .tokenizer = TokenizerInfo{
                            .name = "generated", .hash = "generated", .vocab_size = kVocabulary}};
      for (uint64_t shard = 0; shard < count; ++shard) {
        manifest.shards.push_back(
            {.pair = shard_name(shard),
             .documents = kShardDocuments,
             .tokens = shared_index().tokens,
             .index_bytes = shared_index().bytes.size(),
             .digest = digest_of(fmt::format("{} {}", manifests_.size(), shard))});
      }
      manifests_.push_back(encode_manifest(manifest));
    }
  }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    return open(key)->info();
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    ++traffic_.requests;
    auto [size, fill] = content_of(key);
    return std::make_shared<GeneratedReader>(ObjectInfo{.key = key, .size = size}, std::move(fill),
                                             traffic_);
  }

  std::vector<ObjectInfo> list(const std::string& key) const override { throw refusal(key); }
  std::unique_ptr<Writer> create(const std::string& key, IfExists /*if_exists*/) override {
    throw refusal(key);
  }
  void remove(const std::string& key) override { throw refusal(key); }

 private:
  static Error refusal(const std::string& key) {
    return {Code::kUnsupported, "{}: can only be read", key};
  }

  std::pair<uint64_t, Fill> content_of(const std::string& key) const {
    if (key.ends_with(kManifestName)) {
      const std::string& manifest = manifests_.at(std::stoul(key.substr(1)));
      return {manifest.size(), of_text(manifest)};
    }
    const std::string_view index = shared_index().bytes;
    if (key.ends_with(".idx")) return {index.size(), of_text(index)};
    const uint64_t token_bytes = 4 * shared_index().tokens;
    const Fill tokens = of_words([seed = derive(0, key.substr(0, key.size() - 4))](uint64_t token) {
      return static_cast<uint32_t>(scale_to(mix(seed, token), kVocabulary));
    });
    if (key.ends_with(".bin")) return {token_bytes, tokens};
    return {checksum_bytes(token_bytes) + checksum_bytes(index.size()),
            of_words([=](uint64_t piece) {
              const uint64_t token_pieces = divide_up(token_bytes, kPieceBytes);
              if (piece >= token_pieces)
                return crc32c(index.substr((piece - token_pieces) * kPieceBytes, kPieceBytes));
              std::string bytes(std::min(kPieceBytes, token_bytes - (piece * kPieceBytes)), '\0');
              tokens(piece * kPieceBytes, bytes);
              return crc32c(bytes);
            })};
  }

  std::vector<std::string> manifests_;
  Traffic& traffic_;
};

}  // namespace

std::shared_ptr<Store> make_generated_store(const std::vector<uint64_t>& shards, Traffic& traffic) {
  return std::make_shared<GeneratedStore>(shards, traffic);
}

uint64_t generated_shard_tokens() { return shared_index().tokens; }

}  // namespace headrace
