// A dataset's manifest: the contract between those who prepare data and those who train on it.
// It is written last, so a folder that has one is complete. docs/formats.md has the layout.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "dataset/token_type.h"

namespace headrace {

inline constexpr uint64_t kDatasetVersion = 1;
inline constexpr std::string_view kManifestName = "manifest.json";
inline constexpr std::string_view kInputsName = "inputs.jsonl";
inline constexpr std::string_view kSkippedName = "skipped.jsonl";
// Marks a folder that `prepare` has not finished.
inline constexpr std::string_view kUnfinishedName = "unfinished";

struct TokenizerInfo {
  std::string name;     // As it was typed.
  std::string hash;     // Of all that decides its ids.
  std::string library;  // With its version.
  uint64_t vocab_size = 0;
  std::optional<uint32_t> eos_id;
  std::optional<uint32_t> pad_id;
  std::map<std::string, uint32_t> special_tokens;
};

struct LengthStatistics {
  uint64_t shortest = kNever;
  uint64_t longest = 0;
  // Entry i counts the documents whose length has i binary digits.
  std::array<uint64_t, 33> by_digits{};

  void add(uint32_t length);
};

// What was left out or changed on the way in.
struct Tally {
  uint64_t empty = 0;
  uint64_t bad = 0;
  uint64_t crlf_files = 0;
};

// What became of a chat dataset's conversations.
struct ChatTally {
  uint64_t too_long = 0;  // Dropped.
  uint64_t no_loss = 0;   // Dropped: none of their tokens is the assistant's.
  uint64_t truncated = 0;
  uint64_t spell_special = 0;  // Kept, with a special token spelled in their text.
};

// A dataset that has this has a loss mask for each shard.
struct ChatInfo {
  std::string template_text;
  std::string tool_template;  // For conversations with tools, if they have one of their own.
  std::string template_hash;  // SHA-256 of those.
  std::string template_file;  // As it was typed. Empty for the tokenizer's own.
  std::string arguments;      // The template's variables as a JSON object, or empty.
  std::string date;           // What the template took for today, if it asks.
  uint64_t max_length = 0;    // 0: any.
  bool truncate = false;      // Or else longer conversations are dropped.
  bool refuse_special = false;
  uint64_t loss_tokens = 0;
  ChatTally tally;
};

struct Provenance {
  std::vector<std::string> given;  // The first few places that were asked for.
  uint64_t files = 0;
  std::string files_digest;  // Of kInputsName.
  std::string text_field;
  // The ids around each document's own.
  std::vector<uint32_t> prefix;
  std::vector<uint32_t> suffix;
  std::string settings_digest;  // Of all but the inputs that decides the output.
  Tally tally;
  std::map<std::string, std::string> options;  // The others that were not at their defaults.
};

struct ShardInfo {
  // The prefix of its .bin and .idx: in the dataset's folder, or a place. For MDS it is the shard's
  // file, which the other members describe as if it were a pair.
  std::string pair;
  uint64_t documents = 0;
  uint64_t tokens = 0;
  uint64_t index_bytes = 0;
  uint64_t origins_bytes = 0;
  std::string digest;
  uint32_t salt = 0;  // In each of its checksums, so that another shard's files cannot pass.
  uint64_t mds_bytes = 0;
};

// A dataset that has this keeps its tokens in Mosaic MDS shards.
struct MdsInfo {
  std::string column;
};

struct Manifest {
  TokenType token_type = TokenType::kUint16;
  std::optional<TokenizerInfo> tokenizer;
  std::optional<LengthStatistics> lengths;
  std::optional<Provenance> provenance;
  std::vector<ShardInfo> shards;
  std::optional<ChatInfo> chat;
  std::optional<MdsInfo> mds;
};

// A mask has a bit for each token, the least significant first: 1 if the token carries loss.
constexpr uint64_t mask_bytes(uint64_t tokens) { return divide_up(tokens, 8); }

// "shard-00012". The files of a shard are this and a suffix.
std::string shard_name(size_t number);

std::string encode_manifest(const Manifest& manifest);
// Throws kCorrupt, or kUnsupported for a later version.
Manifest decode_manifest(std::string_view text, const std::string& origin);

// The parts, for `inspect` and for the records of an unfinished `prepare`.
Json as_json(const TokenizerInfo& tokenizer);
Json as_json(const LengthStatistics& lengths);
Json as_json(const Tally& tally);
Json as_json(const ChatTally& tally);
Json as_json(const ChatInfo& chat);
Json as_json(const Provenance& provenance);
Json as_json(const ShardInfo& shard);
TokenizerInfo read_tokenizer(const Field& field);
LengthStatistics read_lengths(const Field& field);
Tally read_tally(const Field& field);
ChatTally read_chat_tally(const Field& field);
ChatInfo read_chat(const Field& field);
ShardInfo read_shard(const Field& field);
std::vector<uint32_t> read_ids(const Field& field);

}  // namespace headrace
