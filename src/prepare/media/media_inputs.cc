#include "prepare/media/media_inputs.h"

#include <algorithm>
#include <unordered_set>

#include "base/workers.h"
#include "dataset/mds.h"
#include "dataset/media/index_file.h"
#include "store/glob.h"

namespace headrace::media_index {
namespace {

constexpr unsigned kPatternsAtOnce = 16;

// Equal keys on two servers are two files.
std::string identity_of(const Place& place) { return place.store->server() + " " + place.key; }

bool names_container(std::string_view key) { return names_tar(key) || names_parquet(key); }
bool names_item(std::string_view key) { return is_media(kind_by_name(key)); }
bool names_media(std::string_view key) { return names_container(key) || names_item(key); }

// Without a listing, which the keys to such data need not allow.
bool names_tokens(const Place& pattern) {
  if (names_media(pattern.key) || kind_by_name(pattern.key) != media::PartKind::kOther)
    return false;
  return pattern.key.ends_with(".idx") || pattern.key.ends_with(".bin") || find_pair(pattern) ||
         (pattern.name() == kMdsIndexName && pattern.stat()) ||
         ((pattern / kMdsIndexName).stat() && (pattern / "shard.00000.mds").stat());
}

bool has_tokens(const InputGroup& group) {
  std::unordered_set<std::string_view> halves;
  return std::ranges::any_of(group.files, [&](const ObjectInfo& file) {
    const std::string_view key = file.key;
    if (key.ends_with(".mds") || key.ends_with(".mds.zstd")) return true;
    return (key.ends_with(".idx") || key.ends_with(".bin")) &&
           !halves.insert(key.substr(0, key.size() - 4)).second;
  });
}

InputGroup list(const Place& pattern) {
  InputGroup group{.folder = pattern, .files = find_files(pattern)};
  if (group.files.empty()) return group;
  const std::string& first = group.files.front().key;
  if (first == pattern.key) {
    group.folder = pattern.parent();
  } else if (!first.starts_with((pattern / "").key)) {
    group.folder = fixed_folder(pattern).value_or(pattern);
  }
  return group;
}

std::vector<InputGroup> list_each(const std::vector<Place>& patterns) {
  std::vector<InputGroup> groups(patterns.size());
  parallel_for(patterns.size(),
               std::ranges::any_of(patterns, &Place::is_remote) ? kPatternsAtOnce : 1,
               [&](size_t i) { groups[i] = list(patterns[i]); });
  return groups;
}

bool has_media(const InputGroup& group) {
  return std::ranges::any_of(group.files, names_media, &ObjectInfo::key);
}

// Tars come with a README, and often each with a table of the same name.
void choose_files(InputGroup& group, Warnings& warnings) {
  const auto containers = std::ranges::count_if(group.files, names_container, &ObjectInfo::key);
  group.is_loose = containers == 0 ||
                   std::ranges::count_if(group.files, names_item, &ObjectInfo::key) > containers;
  const auto stem_of = [](const std::string& key) { return key.substr(0, key.rfind('.')); };
  std::unordered_set<std::string> tars;
  for (const ObjectInfo& file : group.files) {
    if (names_tar(file.key)) tars.insert(stem_of(file.key));
  }
  std::erase_if(group.files, [&](const ObjectInfo& file) {
    const bool is_table = names_parquet(file.key) && tars.contains(stem_of(file.key));
    if (names_container(file.key) != group.is_loose && !is_table) return false;
    warnings.add("file",
                 group.is_loose ? "passed over, as tars or tables among loose media"
                                : "passed over, beside the tars or Parquet files",
                 file.key);
    return true;
  });
}

MediaInputs gather(const std::vector<Place>& patterns, std::vector<InputGroup> listed,
                   const std::function<bool(const Place&)>& is_output) {
  MediaInputs inputs;
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const Place& folder = listed[i].folder;
    if (listed[i].files.empty())
      throw Error(Code::kNotFound, "{}: no such file, and no file matches it", patterns[i].key);
    if (inputs.groups.empty() || identity_of(inputs.groups.back().folder) != identity_of(folder))
      inputs.groups.push_back({.folder = folder});
    for (ObjectInfo& file : std::exchange(listed[i].files, {})) {
      const Place place{folder.store, file.key};
      if (is_output(place) || place.name() == "_SUCCESS") continue;
      if (patterns.size() > 1 && !seen.insert(identity_of(place)).second) continue;
      inputs.groups.back().files.push_back(std::move(file));
    }
  }
  for (InputGroup& group : inputs.groups) choose_files(group, inputs.warnings);
  return inputs;
}

}  // namespace

std::optional<MediaInputs> find_media(const std::vector<Place>& patterns, const Place& output) {
  if (names_tokens(patterns.front())) return std::nullopt;
  std::vector<InputGroup> listed = list_each(patterns);
  const bool is_named = std::ranges::any_of(patterns, names_media, &Place::key);
  if (!is_named && std::ranges::none_of(listed, has_media)) return std::nullopt;
  if (std::ranges::any_of(listed, has_tokens)) return std::nullopt;
  return gather(patterns, std::move(listed), [&](const Place& file) {
    const std::string_view name = file.name();
    return (name == kManifestName || is_index_name(name)) &&
           identity_of(file.parent()) == identity_of(output);
  });
}

MediaInputs find_media_to_repack(const std::vector<Place>& patterns, const Place& output) {
  const std::string inside = identity_of(output / "");
  MediaInputs inputs = gather(patterns, list_each(patterns), [&](const Place& file) {
    return identity_of(file).starts_with(inside);
  });
  if (std::ranges::none_of(inputs.groups, has_media)) {
    throw Error(Code::kNotFound, "{}: has no tar, Parquet file, image, video or sound",
                patterns.front().key);
  }
  return inputs;
}

std::string path_from(const Place& output, const Place& place) {
  const std::string inside = identity_of(output / "");
  const std::string whole = identity_of(place);
  if (whole == identity_of(output)) return "";
  return whole.starts_with(inside) ? whole.substr(inside.size()) : place.typed();
}

}  // namespace headrace::media_index
