#include "dataset/manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/checksum.h"

namespace headrace {
namespace {

constexpr std::string_view kFormat = "headrace-dataset";
constexpr uint64_t kMostTokens = uint64_t{1} << 56U;

uint32_t read_uint32(const Field& field) { return static_cast<uint32_t>(field.integer(0, ~0U)); }

Provenance read_provenance(const Field& field) {
  Provenance provenance{.files = field["files"].integer(),
                        .files_digest = field["files_digest"].text(),
                        .text_field = field["text_field"].text(),
                        .prefix = read_ids(field["prefix_ids"]),
                        .suffix = read_ids(field["suffix_ids"]),
                        .settings_digest = field["settings_digest"].text(),
                        .tally = read_tally(field)};
  for (const Field& given : field["given"].elements()) provenance.given.push_back(given.text());
  if (const auto options = field.find("options")) {
    for (const auto& [name, value] : options->members()) provenance.options[name] = value.text();
  }
  return provenance;
}

std::string text_or_empty(const Field& object, std::string_view key) {
  const std::optional<Field> found = object.find(key);
  return found ? found->text() : "";
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

void LengthStatistics::add(uint32_t length) {
  shortest = std::min<uint64_t>(shortest, length);
  longest = std::max<uint64_t>(longest, length);
  ++by_digits[std::bit_width(length)];
}

std::string shard_name(size_t number) { return fmt::format("shard-{:05}", number); }

Json as_json(const TokenizerInfo& tokenizer) {
  return {{"name", tokenizer.name},
          {"hash", tokenizer.hash},
          {"library", tokenizer.library},
          {"vocab_size", tokenizer.vocab_size},
          {"eos_id", tokenizer.eos_id ? Json(*tokenizer.eos_id) : Json()},
          {"pad_id", tokenizer.pad_id ? Json(*tokenizer.pad_id) : Json()},
          {"special_tokens", tokenizer.special_tokens}};
}

TokenizerInfo read_tokenizer(const Field& field) {
  TokenizerInfo tokenizer{.name = field["name"].text(),
                          .hash = field["hash"].text(),
                          .library = field["library"].text(),
                          .vocab_size = field["vocab_size"].integer(1, uint64_t{1} << 31U)};
  if (const auto id = field.find("eos_id")) tokenizer.eos_id = read_uint32(*id);
  if (const auto id = field.find("pad_id")) tokenizer.pad_id = read_uint32(*id);
  for (const auto& [spelling, id] : field["special_tokens"].members()) {
    tokenizer.special_tokens[spelling] = read_uint32(id);
  }
  return tokenizer;
}

Json as_json(const LengthStatistics& lengths) {
  Json histogram = Json::array();
  for (size_t digits = 0; digits < lengths.by_digits.size(); ++digits) {
    if (lengths.by_digits[digits] == 0) continue;
    histogram.push_back(
        {{"below", uint64_t{1} << digits}, {"documents", lengths.by_digits[digits]}});
  }
  return {{"shortest", lengths.shortest}, {"longest", lengths.longest}, {"histogram", histogram}};
}

LengthStatistics read_lengths(const Field& field) {
  LengthStatistics lengths{.shortest = field["shortest"].integer(),
                           .longest = field["longest"].integer()};
  for (const Field& bin : field["histogram"].elements()) {
    const uint64_t below = bin["below"].integer(1, uint64_t{1} << 32U);
    lengths.by_digits[std::bit_width(below) - 1] = bin["documents"].integer();
  }
  return lengths;
}

Json as_json(const Tally& tally) {
  return {
      {"skipped_empty", tally.empty}, {"skipped_bad", tally.bad}, {"crlf_files", tally.crlf_files}};
}

Tally read_tally(const Field& field) {
  return {.empty = field["skipped_empty"].integer(),
          .bad = field["skipped_bad"].integer(),
          .crlf_files = field["crlf_files"].integer()};
}

Json as_json(const ChatTally& tally) {
  return {{"dropped_too_long", tally.too_long},
          {"dropped_no_loss", tally.no_loss},
          {"truncated", tally.truncated},
          {"spell_special", tally.spell_special}};
}

ChatTally read_chat_tally(const Field& field) {
  return {.too_long = field["dropped_too_long"].integer(),
          .no_loss = field["dropped_no_loss"].integer(),
          .truncated = field["truncated"].integer(),
          .spell_special = field["spell_special"].integer()};
}

Json as_json(const ChatInfo& chat) {
  Json result = {{"template", chat.template_text},
                 {"tool_template", text_or_null(chat.tool_template)},
                 {"template_hash", chat.template_hash},
                 {"template_file", text_or_null(chat.template_file)},
                 {"template_args", text_or_null(chat.arguments)},
                 {"template_date", text_or_null(chat.date)},
                 {"max_length", chat.max_length != 0 ? Json(chat.max_length) : Json()},
                 {"too_long", chat.truncate ? "truncate" : "drop"},
                 {"refuse_special", chat.refuse_special},
                 {"loss_tokens", chat.loss_tokens}};
  result.update(as_json(chat.tally));
  return result;
}

ChatInfo read_chat(const Field& field) {
  const std::optional<Field> max_length = field.find("max_length");
  return {.template_text = field["template"].text(),
          .tool_template = text_or_empty(field, "tool_template"),
          .template_hash = field["template_hash"].text(),
          .template_file = text_or_empty(field, "template_file"),
          .arguments = text_or_empty(field, "template_args"),
          .date = text_or_empty(field, "template_date"),
          .max_length = max_length ? max_length->integer(1) : 0,
          .truncate = field["too_long"].text() == "truncate",
          .refuse_special = field["refuse_special"].boolean(),
          .loss_tokens = field["loss_tokens"].integer(0, kMostTokens),
          .tally = read_chat_tally(field)};
}

Json as_json(const Provenance& provenance) {
  Json result = {{"given", provenance.given},
                 {"files", provenance.files},
                 {"files_digest", provenance.files_digest},
                 {"text_field", provenance.text_field},
                 {"prefix_ids", provenance.prefix},
                 {"suffix_ids", provenance.suffix},
                 {"settings_digest", provenance.settings_digest}};
  result.update(as_json(provenance.tally));
  if (!provenance.options.empty()) result["options"] = provenance.options;
  return result;
}

Json as_json(const ShardInfo& shard) {
  Json result = {{"pair", shard.pair},
                 {"documents", shard.documents},
                 {"tokens", shard.tokens},
                 {"index_bytes", shard.index_bytes},
                 {"origins_bytes", shard.origins_bytes},
                 {"digest", shard.digest},
                 {"salt", shard.salt}};
  if (shard.mds_bytes != 0) result["mds_bytes"] = shard.mds_bytes;
  return result;
}

ShardInfo read_shard(const Field& field) {
  const std::optional<Field> mds_bytes = field.find("mds_bytes");
  return {.pair = field["pair"].text(),
          .documents = field["documents"].integer(1, kMostTokens),
          .tokens = field["tokens"].integer(1, kMostTokens),
          .index_bytes = field["index_bytes"].integer(0, kMostTokens),
          .origins_bytes = field["origins_bytes"].integer(0, kMostTokens),
          .digest = field["digest"].text(),
          .salt = read_uint32(field["salt"]),
          .mds_bytes = mds_bytes ? read_uint32(*mds_bytes) : 0};
}

std::vector<uint32_t> read_ids(const Field& field) {
  std::vector<uint32_t> ids;
  for (const Field& id : field.elements()) ids.push_back(read_uint32(id));
  return ids;
}

std::string encode_manifest(const Manifest& manifest) {
  Json root = {{"format", kFormat},
               {"version", kDatasetVersion},
               {"token_type", name_of(manifest.token_type)}};
  if (manifest.tokenizer) root["tokenizer"] = as_json(*manifest.tokenizer);
  if (manifest.lengths) root["lengths"] = as_json(*manifest.lengths);
  if (manifest.provenance) root["provenance"] = as_json(*manifest.provenance);
  if (manifest.chat) root["chat"] = as_json(*manifest.chat);
  if (manifest.mds) root["mds"] = {{"column", manifest.mds->column}};
  uint64_t documents = 0;
  uint64_t tokens = 0;
  for (const ShardInfo& shard : manifest.shards) {
    root["shards"].push_back(as_json(shard));
    documents += shard.documents;
    tokens += shard.tokens;
  }
  root["documents"] = documents;
  root["tokens"] = tokens;
  return seal(std::move(root));
}

Manifest decode_manifest(std::string_view text, const std::string& origin) {
  const Field root = Field::parse(text, origin, Code::kCorrupt);
  const auto format = root.find("format");
  if (format && format->is_text() && format->text() == "headrace-media") {
    throw Error(Code::kInvalid, "{}: is of a media dataset, whose samples are not token arrays",
                origin)
        .with_hint("open it as a `headrace.MediaDataset`, or as a recipe's source");
  }
  if (!format || !format->is_text() || format->text() != kFormat) {
    throw root.complaint("is not the manifest of a Headrace dataset");
  }
  if (const uint64_t version = root["version"].integer(1); version > kDatasetVersion) {
    throw Error(Code::kUnsupported, "{}: has version {}, from a newer Headrace", origin, version)
        .with_hint("upgrade Headrace");
  }
  check_seal(root);
  Manifest manifest;
  const auto type = token_type_named(root["token_type"].text());
  if (!type) throw root["token_type"].complaint("is not a type of token");
  manifest.token_type = *type;
  if (const auto field = root.find("tokenizer")) manifest.tokenizer = read_tokenizer(*field);
  if (const auto field = root.find("lengths")) manifest.lengths = read_lengths(*field);
  if (const auto field = root.find("provenance")) manifest.provenance = read_provenance(*field);
  if (const auto field = root.find("chat")) manifest.chat = read_chat(*field);
  if (const auto field = root.find("mds")) manifest.mds = {(*field)["column"].text()};
  Uint128 documents = 0;
  Uint128 tokens = 0;
  for (const Field& shard : root["shards"].elements()) {
    manifest.shards.push_back(read_shard(shard));
    documents += manifest.shards.back().documents;
    tokens += manifest.shards.back().tokens;
  }
  if (documents != root["documents"].integer(1, kMostTokens) ||
      tokens != root["tokens"].integer(1, kMostTokens)) {
    throw root.complaint("has totals that its shards do not add up to");
  }
  return manifest;
}

}  // namespace headrace
