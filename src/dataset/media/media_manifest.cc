#include "dataset/media/media_manifest.h"

#include <nlohmann/json.hpp>

namespace headrace {
namespace {

using media::PartKind;

constexpr std::string_view kMediaFormat = "headrace-media";
constexpr uint64_t kMostSamples = uint64_t{1} << 48U;
constexpr uint64_t kMostBytes = uint64_t{1} << 56U;

PartStatistics read_statistics(const Field& field) {
  PartStatistics statistics{field["count"].integer(), field["problems"].integer()};
  for (const auto& [name, spread] : field.members()) {
    if (!spread.json().is_object()) continue;
    statistics.spreads[name] = {spread["least"].integer(), spread["most"].integer(),
                                spread["total"].integer()};
  }
  return statistics;
}

// As bytes, since a path need not be UTF-8.
Json path_json(const std::string& path) {
  const bool is_text = Json::parse(dump_json(path)) == path;
  return is_text ? Json(path) : Json(std::vector<uint8_t>(path.begin(), path.end()));
}

std::string read_path(const Field& field) {
  if (field.is_text()) return field.text();
  std::string path;
  for (const Field& byte : field.elements()) path += static_cast<char>(byte.integer(1, 255));
  return path;
}

}  // namespace

void PartStatistics::add(const media::Part& part) {
  ++count;
  if (!part.problem.empty()) {
    ++problems;
    return;
  }
  const auto note = [this](const char* name, uint64_t value) {
    Spread& spread = spreads[name];
    spread = {std::min(spread.least, value), std::max(spread.most, value), spread.total + value};
  };
  note("bytes", part.bytes);
  if (part.kind == PartKind::kImage || part.kind == PartKind::kVideo) {
    note("height", part.facts.size.height);
    note("width", part.facts.size.width);
  }
  if (part.kind == PartKind::kVideo) {
    note("frames", part.facts.frames);
    note("keyframes", part.facts.keyframes);
  }
  if (part.kind == PartKind::kVideo || part.kind == PartKind::kAudio)
    note("duration_us", part.facts.duration_us);
  if (part.kind == PartKind::kAudio) note("rate", part.facts.rate);
  if (!is_media(part.kind) && part.kind != PartKind::kOther) note("tokens", part.tokens);
}

Json parts_json(const MediaManifest& manifest) {
  Json parts = Json::object();
  for (size_t kind = 0; kind < kPartKindNames.size(); ++kind) {
    const PartStatistics& statistics = manifest.parts.at(kind);
    if (statistics.count == 0) continue;
    Json one = {{"count", statistics.count}, {"problems", statistics.problems}};
    for (const auto& [name, spread] : statistics.spreads)
      one[name] = {{"least", spread.least}, {"most", spread.most}, {"total", spread.total}};
    parts[std::string(kPartKindNames.at(kind))] = std::move(one);
  }
  return parts;
}

std::string encode_media_manifest(const MediaManifest& manifest) {
  Json root = {{"format", kMediaFormat},
               {"version", kMediaVersion},
               {"samples", manifest.samples},
               {"tokens", manifest.tokens},
               {"stored_bytes", manifest.stored_bytes},
               {"files", manifest.files},
               {"skipped", manifest.skipped},
               {"fingerprint", manifest.fingerprint},
               {"prefix_ids", manifest.prefix},
               {"suffix_ids", manifest.suffix},
               {"outside", Json::array()},
               {"parts", parts_json(manifest)}};
  if (manifest.tokenizer) root["tokenizer"] = as_json(*manifest.tokenizer);
  if (manifest.shard_bytes != 0) root["shard_bytes"] = manifest.shard_bytes;
  for (const std::string& path : manifest.outside) root["outside"].push_back(path_json(path));
  for (const IndexFileInfo& file : manifest.index) {
    root["index"].push_back({{"samples", file.samples},
                             {"annex_bytes", file.annex_bytes},
                             {"record_bytes", file.record_bytes},
                             {"digest", file.digest}});
  }
  return seal(std::move(root));
}

std::optional<MediaManifest> decode_media_manifest(std::string_view text,
                                                   const std::string& origin) {
  if (text.find(fmt::format("\"{}\"", kMediaFormat)) == std::string::npos) return std::nullopt;
  const Field root = Field::parse(text, origin, Code::kCorrupt);
  const auto format = root.find("format");
  if (!format || !format->is_text() || format->text() != kMediaFormat) return std::nullopt;
  if (const uint64_t version = root["version"].integer(1); version > kMediaVersion) {
    throw Error(Code::kUnsupported, "{}: has version {}, from a newer Headrace", origin, version)
        .with_hint("upgrade Headrace");
  }
  check_seal(root);
  MediaManifest manifest{.samples = root["samples"].integer(1, kMostSamples),
                         .tokens = root["tokens"].integer(0, kMostBytes),
                         .stored_bytes = root["stored_bytes"].integer(),
                         .files = root["files"].integer(),
                         .skipped = root["skipped"].integer(),
                         .fingerprint = root["fingerprint"].text(),
                         .prefix = read_ids(root["prefix_ids"]),
                         .suffix = read_ids(root["suffix_ids"])};
  if (const auto field = root.find("tokenizer")) manifest.tokenizer = read_tokenizer(*field);
  if (const auto field = root.find("shard_bytes")) manifest.shard_bytes = field->integer();
  for (const Field& path : root["outside"].elements()) manifest.outside.push_back(read_path(path));
  for (size_t kind = 0; kind < kPartKindNames.size(); ++kind) {
    if (const auto field = root["parts"].find(kPartKindNames.at(kind)))
      manifest.parts.at(kind) = read_statistics(*field);
  }
  Uint128 samples = 0;
  for (const Field& file : root["index"].elements()) {
    manifest.index.push_back({file["samples"].integer(1, kMostSamples),
                              file["annex_bytes"].integer(0, kMostBytes),
                              file["record_bytes"].integer(0, kMostBytes), file["digest"].text()});
    samples += manifest.index.back().samples;
  }
  if (samples != manifest.samples) throw root.complaint("has files that do not add up to it");
  return manifest;
}

}  // namespace headrace
