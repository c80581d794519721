#include "copy/plain.h"

#include <ranges>
#include <utility>

#include "base/error.h"
#include "store/links.h"

namespace headrace {
namespace {

constexpr uint64_t kPieceBytes = 4 * kMiB;
constexpr size_t kRemovedAtOnce = 1000;

}  // namespace

void copy_one(const Place& from, const Place& to) {
  const std::shared_ptr<Reader> reader = from.open();
  const ObjectInfo& source = reader->info();
  if (volume_root_of(from.key) == volume_root_of(to.key) && to.store->clone(source, to.key)) return;
  const std::unique_ptr<Writer> writer = to.create();
  writer->expect_size(source.size);
  for (uint64_t at = 0; at < source.size; at += kPieceBytes) {
    check_interrupt();
    writer->append(read_range(*reader, {at, std::min(at + kPieceBytes, source.size)}));
  }
  writer->commit();
}

void remove_tree(const Place& top) {
  if (top.parent().key == top.key)
    throw Error(Code::kUsage, "{}: is the root, which is never removed", top.key);
  std::vector<std::string> files;
  std::vector<std::string> folders{top.key};
  if (const auto itself = top.stat(); itself && itself->is_folder && !is_link(*itself)) {
    top.store->walk(top.key, [&](const ObjectInfo& entry) {
      (entry.is_folder ? folders : files).push_back(entry.key);
      if (files.size() == kRemovedAtOnce) top.store->remove_many(std::exchange(files, {}));
    });
  }
  top.store->remove_many(files);
  for (const std::string& folder : std::views::reverse(folders)) top.store->remove(folder);
}

}  // namespace headrace
