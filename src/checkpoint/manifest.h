// What a checkpoint holds, and in which files. Its size follows the tensors, not the ranks.
#pragma once

#include <map>
#include <span>

#include "checkpoint/dtype.h"
#include "checkpoint/layout.h"

namespace headrace::checkpoint {

// Of the manifest, and of every other document of a checkpoint.
inline constexpr uint64_t kVersion = 1;
inline constexpr uint64_t kLargestManifestBytes = 256 * kMiB;

// A leaf of the saved state: a tensor, or a plain value.
struct Entry {
  std::string name;   // The keys that lead to it, with dots between.
  std::string path;   // How `name` divides into keys. Only Python reads it.
  std::string value;  // JSON. Empty for a tensor.
  DType dtype;
  Shape shape;
  std::string group;
  std::string same_as;  // An earlier tensor, whose bytes serve for this one too.
  size_t layout = 0;    // In a manifest.

  bool is_tensor() const { return value.empty(); }
  uint64_t bytes() const { return volume(shape) * dtype.width; }
  const std::string& stored_name() const { return same_as.empty() ? name : same_as; }
};

// A model's Hugging Face files, such as config.json, by the model's key and then by name.
using Configs = std::map<std::string, std::map<std::string, std::string>>;

struct Manifest {
  std::string id;  // The name of the attempt that made it.
  uint64_t step = 0;
  uint32_t world_size = 1;
  int64_t saved_ms = 0;  // Since 1970.
  std::vector<Entry> entries;
  std::vector<Layout> layouts;
  std::map<std::string, std::vector<uint32_t>> shards;  // By group, the ranks that wrote one.
  Configs configs;
  bool has_own = false;  // Whether each rank has a file of its own values.

  uint64_t bytes() const;
};

std::string encode_manifest(const Manifest& manifest);
Manifest decode_manifest(std::string_view text, const std::string& origin);

// The rest is shared with the other documents.

// One sealed line, with this `format`.
std::string encode_document(std::string_view format, Json members);
Field decode_document(std::string_view format, std::string_view text, const std::string& origin);

// Neither has a tensor's shape or layout.
Json as_json(const Entry& entry);
Entry read_entry(const Field& field);

Configs read_configs(const Field& field);

// Rising numbers as triples of first, count and step.
Json as_progressions(std::span<const uint32_t> numbers);
std::vector<uint32_t> read_progressions(const Field& field, uint64_t limit);

}  // namespace headrace::checkpoint
