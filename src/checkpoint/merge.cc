#include "checkpoint/merge.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "checkpoint/stager.h"

namespace headrace::checkpoint {
namespace {

constexpr const char* kSingleName = "model.safetensors";
constexpr const char* kIndexName = "model.safetensors.index.json";
constexpr size_t kMostKeysNamed = 8;

// The empty key stands for the whole state.
std::string choose_key(const Checkpoint& checkpoint, const std::optional<std::string>& asked) {
  std::set<std::string> keys;
  bool is_flat = true;  // As a bare state_dict is saved.
  bool has_asked = false;
  for (const Entry& entry : checkpoint.manifest().entries) {
    if (!entry.is_tensor()) continue;
    has_asked = has_asked || (asked && (asked->empty() || entry.name.starts_with(*asked + ".")));
    const size_t dot = entry.name.find('.');
    const bool is_nested =
        entry.path.empty() ? dot != std::string::npos : entry.path.find(' ') != std::string::npos;
    if (is_nested) keys.insert(entry.name.substr(0, dot));
    is_flat = is_flat && !is_nested;
  }
  if (asked && has_asked) return *asked;
  if (!asked && is_flat) return "";
  if (!asked && keys.contains("model")) return "model";
  if (!asked && keys.size() == 1) return *keys.begin();
  std::vector<std::string> named;
  for (const std::string& key : keys) {
    if (named.size() < kMostKeysNamed) named.push_back(quote(key));
  }
  throw Error(Code::kUsage, "{}: has no tensors under {}", checkpoint.folder().key,
              quote(asked.value_or("model")))
      .with_hint(is_flat ? "leave out --key"
                         : fmt::format("choose with --key among {}", fmt::join(named, ", ")));
}

std::vector<ShardPlan> plan_files(const Snapshot& model, uint64_t shard_bytes) {
  std::vector<std::vector<size_t>> files(1);
  uint64_t bytes = 0;
  for (size_t number = 0; number < model.entries.size(); ++number) {
    if (bytes > 0 && bytes + model.entries[number].bytes() > shard_bytes) {
      files.emplace_back();
      bytes = 0;
    }
    files.back().push_back(number);
    bytes += model.entries[number].bytes();
  }
  std::vector<ShardPlan> plans;
  plans.reserve(files.size());
  for (std::vector<size_t>& pieces : files) {
    const std::string name =
        fmt::format("model-{:05}-of-{:05}.safetensors", plans.size() + 1, files.size());
    plans.push_back(plan_shard(files.size() == 1 ? kSingleName : name, model, std::move(pieces)));
  }
  return plans;
}

std::string index_of(std::span<const ShardPlan> plans, uint64_t bytes) {
  Json index = {{"metadata", {{"total_size", bytes}}}};
  for (const ShardPlan& plan : plans) {
    for (const Stored& tensor : plan.tensors) index["weight_map"][tensor.name] = plan.name;
  }
  return dump_json(index, 2) + "\n";
}

// Returns whether the folder has a config.json.
bool write_configs(const Place& output, std::map<std::string, std::string> saved,
                   const std::optional<std::string>& config, std::vector<std::string>& written) {
  // What the user has put there outranks what was saved.
  std::erase_if(saved, [&](const auto& file) { return (output / file.first).stat().has_value(); });
  if (config) saved["config.json"] = *config;
  for (const auto& [name, text] : saved) {
    (output / name).write(text);
    written.push_back(name);
  }
  return (output / "config.json").stat().has_value();
}

}  // namespace

Merged merge(Checkpoint& checkpoint, const Place& output, const MergeOptions& options,
             const Progress& progress) {
  const Manifest& manifest = checkpoint.manifest();
  Merged merged{.key = choose_key(checkpoint, options.key)};
  const std::string prefix = merged.key.empty() ? "" : merged.key + ".";
  Snapshot model;
  std::vector<size_t> origins;
  for (size_t number = 0; number < manifest.entries.size(); ++number) {
    const Entry& entry = manifest.entries[number];
    if (!entry.is_tensor() || !entry.name.starts_with(prefix)) continue;
    model.pieces.push_back({model.entries.size(), whole(entry.shape)});
    model.entries.emplace_back(entry).name.erase(0, prefix.size());
    origins.push_back(number);
    merged.bytes += entry.bytes();
  }
  merged.tensors = origins.size();
  if (origins.empty()) throw Error(Code::kInvalid, "{}: has no tensors", checkpoint.folder().key);

  Stager stager(options.memory_bytes, output.is_remote());
  const auto claim = output.store->claim(output.key);
  for (const char* name : {kSingleName, kIndexName}) {
    if (!(output / name).stat()) continue;
    throw Error(Code::kExists, "{}: already exists", (output / name).key)
        .with_hint("give a folder that has no model in it as the output");
  }
  const auto configs = manifest.configs.find(merged.key);
  merged.has_config = write_configs(
      output, configs == manifest.configs.end() ? Configs::mapped_type() : configs->second,
      options.config, merged.files);

  const auto writing = std::make_shared<Writing>(
      Writing::Job{.folder = output, .shards = plan_files(model, options.shard_bytes)});
  uint64_t done = 0;
  stager.stage(writing, [&](std::span<const Fill> fills) {
    std::vector<Want> wants;
    for (const Fill& fill : fills) {
      wants.push_back({origins[fill.piece], model.pieces[fill.piece].box, fill.into, fill.offset});
      done += fill.into.size();
    }
    checkpoint.read(wants);
    progress(done, merged.bytes);
  });
  writing->wait();
  const std::vector<ShardPlan>& plans = writing->job().shards;
  for (const ShardPlan& plan : plans) merged.files.push_back(plan.name);
  if (plans.size() > 1) {
    (output / kIndexName).write(index_of(plans, merged.bytes));
    merged.files.emplace_back(kIndexName);
  }
  return merged;
}

}  // namespace headrace::checkpoint
