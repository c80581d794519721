#include "prepare/inputs.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "base/workers.h"
#include "store/glob.h"

namespace headrace {
namespace {

constexpr unsigned kPatternsAtOnce = 16;

// Equal keys on two servers are two files.
std::string identity_of(const Place& place) { return place.store->server() + " " + place.key; }

InputFormat format_by_name(std::string_view name) {
  const std::string extension = extension_of(name);
  if (extension == ".parquet" || extension == ".pq") return InputFormat::kParquet;
  for (const std::string_view known : {".jsonl", ".json", ".ndjson", ".jsonlines"}) {
    if (extension == known) return InputFormat::kJsonl;
  }
  return InputFormat::kText;
}

}  // namespace

std::string extension_of(std::string_view name) {
  std::string lowered = lower_case(name);
  for (const std::string_view compression : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (lowered.ends_with(compression)) lowered.resize(lowered.size() - compression.size());
  }
  const size_t dot = lowered.rfind('.');
  return dot == std::string::npos ? "" : lowered.substr(dot);
}

std::vector<Input> find_inputs(const std::vector<Place>& patterns, const Place& output,
                               std::optional<InputFormat> format) {
  const std::string inside_output = identity_of(output / "");
  std::vector<std::vector<ObjectInfo>> found(patterns.size());
  parallel_for(patterns.size(),
               std::ranges::any_of(patterns, &Place::is_remote) ? kPatternsAtOnce : 1,
               [&](size_t i) { found[i] = find_files(patterns[i]); });
  std::vector<Input> inputs;
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const Place& pattern = patterns[i];
    bool any = false;
    for (ObjectInfo& file : std::exchange(found[i], {})) {
      const Place place{pattern.store, std::move(file.key)};
      if (identity_of(place).starts_with(inside_output) || place.name() == "_SUCCESS") continue;
      any = true;
      if (!seen.insert(identity_of(place)).second) continue;
      inputs.push_back({.place = place,
                        .bytes = file.size,
                        .version = std::move(file.version),
                        .format = format.value_or(format_by_name(place.name())),
                        .guessed = !format});
    }
    if (!any) {
      throw Error(Code::kNotFound, "{}: {}", pattern.key,
                  pattern.stat() ? "has no files outside the output folder"
                                 : "no such file, and no file matches it");
    }
  }
  return inputs;
}

}  // namespace headrace
