#include "dataset/file_set.h"

#include <algorithm>
#include <set>

#include "base/workers.h"
#include "dataset/dataset.h"
#include "dataset/media/media_dataset.h"
#include "store/glob.h"

namespace headrace {
namespace {

constexpr uint64_t kSamplesAtOnce = uint64_t{1} << 16U;
constexpr unsigned kLookupsAtOnce = 16;
// For so many of a folder's files, a listing is quicker than a look at each.
constexpr size_t kLeastListed = 32;

struct Siblings {
  std::shared_ptr<Store> store;
  std::set<std::string> keys;

  std::vector<ObjectInfo> look_up() const {
    std::vector<ObjectInfo> found;
    if (keys.size() >= kLeastListed) {
      found = store->list(Place{store, *keys.begin()}.parent().key);
      std::erase_if(found, [&](const ObjectInfo& file) { return !keys.contains(file.key); });
      return found;
    }
    for (const std::string& key : keys) {
      if (auto file = store->stat(key)) found.push_back(std::move(*file));
    }
    return found;
  }
};

void add_media(const MediaDataset& dataset, const std::function<bool(const Place&)>& wanted,
               FileSet& files) {
  if (dataset.remote() == nullptr && !wanted(dataset.place())) return;
  std::map<std::string, Siblings> by_folder;
  for (uint64_t first = 0; first < dataset.samples(); first += kSamplesAtOnce) {
    for (const StoredRange& range :
         dataset.ranges_of({first, std::min(first + kSamplesAtOnce, dataset.samples())})) {
      if (files.contains(range.file.typed()) || !wanted(range.file)) continue;
      by_folder.try_emplace(range.file.parent().typed(), range.file.store)
          .first->second.keys.insert(range.file.key);
    }
  }
  std::vector<Siblings> folders;
  folders.reserve(by_folder.size());
  for (auto& [name, siblings] : by_folder) folders.push_back(std::move(siblings));
  std::mutex mutex;
  parallel_for(folders.size(), kLookupsAtOnce, [&](size_t i) {
    const std::shared_ptr<Store>& store = folders[i].store;
    for (const ObjectInfo& file : folders[i].look_up()) {
      const std::lock_guard lock(mutex);
      files.try_emplace(file.key + store->query(), store, file);
    }
  });
}

}  // namespace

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
      if (const auto media = open_media(place, opener)) {
        add_media(*media, wanted, files);
        return files;
      }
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
