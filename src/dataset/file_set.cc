#include "dataset/file_set.h"

#include "dataset/dataset.h"
#include "store/glob.h"

namespace headrace {

FileSet find_file_set(const Opener& opener, const Place& place,
                      const std::function<bool(const Place&)>& wanted) {
  FileSet files;
  const auto add = [&](const Place& pattern) {
    if (files.contains(pattern.typed()) || !wanted(pattern)) return;
    for (const ObjectInfo& file : find_files(pattern))
      files.try_emplace(file.key + pattern.store->query(), pattern.store, file);
  };
  const auto add_pair = [&](const Place& pair) {
    for (const char* suffix : {".bin", ".idx"}) add(pair.with_suffix(suffix));
  };
  add(place);
  if ((place / kManifestName).stat()) {
    try {
      const Dataset dataset(place, opener);
      for (size_t shard = 0; shard < dataset.manifest().shards.size(); ++shard)
        add_pair(dataset.pair_of(shard));
    } catch (const Error& problem) {
      if (problem.code() != Code::kCorrupt) throw;  // Or else it is somebody else's manifest.
    }
  } else if (files.empty()) {
    if (const auto pair = find_pair(place)) add_pair(*pair);
  } else if (place.key.ends_with(".bin") || place.key.ends_with(".idx")) {
    const Place pair{place.store, place.key.substr(0, place.key.size() - 4)};
    if (files.contains(place.typed())) add_pair(pair);
  }
  return files;
}

}  // namespace headrace
