#include "checkpoint/manifest.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/text.h"
#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kFormat = "headrace-checkpoint";
constexpr uint64_t kMostShards = 16 * kMostRanks;

void read_entries(const Field& list, Manifest& manifest) {
  std::unordered_map<std::string, size_t> numbers;
  for (const Field& field : list.elements()) {
    Entry entry = read_entry(field);
    if (entry.is_tensor()) {
      entry.layout = field["layout"].integer();
      if (entry.layout >= manifest.layouts.size()) throw field["layout"].complaint("is not listed");
      entry.shape = manifest.layouts[entry.layout].shape();
    }
    if (!entry.same_as.empty()) {
      const auto found = numbers.find(entry.same_as);
      const Entry* other = found == numbers.end() ? nullptr : &manifest.entries[found->second];
      if (other == nullptr || !other->is_tensor() || !other->same_as.empty() ||
          other->dtype != entry.dtype || other->layout != entry.layout ||
          other->group != entry.group) {
        throw field["same_as"].complaint("is not an earlier tensor of the same kind");
      }
    }
    if (!numbers.emplace(entry.name, manifest.entries.size()).second) {
      throw field["name"].complaint("is there twice");
    }
    manifest.entries.push_back(std::move(entry));
  }
}

}  // namespace

uint64_t Manifest::bytes() const {
  Uint128 total = 0;
  for (const Entry& entry : entries) {
    if (entry.is_tensor() && entry.same_as.empty()) total += entry.bytes();
  }
  return saturate(total);
}

std::string encode_document(std::string_view format, Json members) {
  members["format"] = format;
  members["version"] = kVersion;
  return seal(std::move(members), -1);
}

Field decode_document(std::string_view format, std::string_view text, const std::string& origin) {
  Field root = Field::parse(text, origin, Code::kCorrupt);
  if (root["format"].text() != format) {
    throw root["format"].complaint(fmt::format("must be {}", quote(format)));
  }
  // First, since a damaged version must not pass for a later one.
  check_seal(root);
  if (const uint64_t version = root["version"].integer(1); version > kVersion) {
    throw Error(Code::kUnsupported, "{}: has version {}, and this release reads up to {}", origin,
                version, kVersion)
        .with_hint("upgrade Headrace");
  }
  return root;
}

Json as_json(const Entry& entry) {
  Json result;
  result["name"] = entry.name;
  if (!entry.path.empty()) result["path"] = entry.path;
  if (!entry.is_tensor()) {
    result["value"] = Json::parse(entry.value);
    return result;
  }
  result["dtype"] = entry.dtype.name;
  result["group"] = entry.group;
  if (!entry.same_as.empty()) result["same_as"] = entry.same_as;
  return result;
}

Entry read_entry(const Field& field) {
  Entry entry{.name = field["name"].text()};
  if (const auto path = field.find("path")) entry.path = path->text();
  if (const auto value = field.json().find("value"); value != field.json().end()) {
    entry.value = dump_json(*value);
    return entry;
  }
  const auto dtype = dtype_named(field["dtype"].text());
  if (!dtype) throw field["dtype"].complaint("is not a known type");
  entry.dtype = *dtype;
  entry.group = field["group"].text();
  if (!is_group(entry.group)) throw field["group"].complaint("is not a plain word");
  if (const auto other = field.find("same_as")) entry.same_as = other->text();
  return entry;
}

Configs read_configs(const Field& field) {
  Configs configs;
  for (const auto& [key, files] : field.members()) {
    for (const auto& [name, text] : files.members()) {
      if (name != "config.json" && name != "generation_config.json") {
        throw text.complaint("is not a known file");
      }
      configs[key][name] = text.text();
    }
  }
  return configs;
}

Json as_progressions(std::span<const uint32_t> numbers) {
  Json triples = Json::array();
  while (!numbers.empty()) {
    const uint32_t step = numbers.size() > 1 ? numbers[1] - numbers[0] : 1;
    size_t count = 1;
    while (count < numbers.size() && numbers[count] - numbers[count - 1] == step) ++count;
    triples.push_back(Json::array({numbers[0], count, step}));
    numbers = numbers.subspan(count);
  }
  return triples;
}

std::vector<uint32_t> read_progressions(const Field& field, uint64_t limit) {
  std::vector<uint32_t> numbers;
  for (const Field& triple : field.elements()) {
    const std::vector<Field> parts = triple.elements();
    if (parts.size() != 3) throw triple.complaint("must be three numbers");
    const uint64_t first = parts[0].integer(numbers.empty() ? 0 : numbers.back() + 1, limit);
    const uint64_t count = parts[1].integer(1, limit);
    const uint64_t step = parts[2].integer(1, limit);
    if (first + ((count - 1) * step) >= limit) throw triple.complaint("goes too far");
    for (uint64_t i = 0; i < count; ++i)
      numbers.push_back(static_cast<uint32_t>(first + (i * step)));
  }
  return numbers;
}

std::string encode_manifest(const Manifest& manifest) {
  Json root = {{"id", manifest.id},
               {"step", manifest.step},
               {"world_size", manifest.world_size},
               {"saved_ms", manifest.saved_ms},
               {"has_own", manifest.has_own},
               {"configs", manifest.configs},
               {"entries", Json::array()},
               {"layouts", Json::array()},
               {"shards", Json::object()}};
  Json& entries = root["entries"];
  for (const Entry& entry : manifest.entries) {
    Json& added = entries.emplace_back(as_json(entry));
    if (entry.is_tensor()) added["layout"] = entry.layout;
  }
  for (const Layout& layout : manifest.layouts) root["layouts"].push_back(layout.as_json());
  for (const auto& [group, ranks] : manifest.shards) root["shards"][group] = as_progressions(ranks);
  std::string text = encode_document(kFormat, std::move(root));
  if (text.size() > kLargestManifestBytes) {
    throw Error(Code::kUsage, "the state needs a manifest of {}, and the limit is {}",
                format_size(text.size()), format_size(kLargestManifestBytes))
        .with_hint("keep large values in tensors");
  }
  return text;
}

Manifest decode_manifest(std::string_view text, const std::string& origin) {
  const Field root = decode_document(kFormat, text, origin);
  Manifest manifest{.id = root["id"].text(),
                    .step = root["step"].integer(0, kLastStep),
                    .world_size = static_cast<uint32_t>(root["world_size"].integer(1, kMostRanks)),
                    .saved_ms = static_cast<int64_t>(root["saved_ms"].integer(0, kLastStep)),
                    .configs = read_configs(root["configs"]),
                    .has_own = root["has_own"].boolean()};
  for (const Field& layout : root["layouts"].elements()) {
    manifest.layouts.emplace_back(layout, manifest.world_size);
  }
  read_entries(root["entries"], manifest);
  uint64_t shards = 0;
  for (const auto& [group, ranks] : root["shards"].members()) {
    if (!is_group(group)) throw ranks.complaint("is not a plain word");
    manifest.shards[group] = read_progressions(ranks, manifest.world_size);
    shards += manifest.shards[group].size();
    if (shards > kMostShards) throw root["shards"].complaint("are too many");
  }
  return manifest;
}

}  // namespace headrace::checkpoint
