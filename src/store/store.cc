#include "store/store.h"

#include "base/error.h"

namespace headrace {
namespace {

constexpr int kDeepestFolder = 128;

// NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestFolder.
void walk_folder(const Store& store, const std::string& folder, const Store::Visit& visit,
                 int depth) {
  if (depth > kDeepestFolder) {
    throw Error(Code::kInvalid, "{}: is more than {} folders deep", folder, kDeepestFolder);
  }
  for (const ObjectInfo& entry : store.list(folder)) {
    visit(entry);
    if (entry.is_folder) walk_folder(store, entry.key, visit, depth + 1);
  }
}

}  // namespace

void Store::walk(const std::string& folder, const Visit& visit) const {
  walk_folder(*this, folder, visit, 0);
}

std::shared_ptr<Reader> Store::open_version(const ObjectInfo& object) const {
  auto reader = open(object.key);
  if (reader->info().version != object.version) {
    throw Error(Code::kChanged, "{}: changed after it was listed", object.key);
  }
  return reader;
}

void Store::remove_many(std::span<const std::string> keys) {
  for (const std::string& key : keys) remove(key);
}

}  // namespace headrace
