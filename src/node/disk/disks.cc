#include "node/disk/disks.h"

#include "base/text.h"
#include "cluster/prefix.h"

namespace headrace::node {
namespace {

constexpr Duration kLongestStall = std::chrono::seconds(20);

bool overlap(const std::string& a, const std::string& b) {
  return cluster::covers(a, b) || cluster::covers(b, a);
}

}  // namespace

Disks::Disks(const std::vector<DiskOptions>& offered, const Origins& origins) {
  for (const auto& [name, path] : offered) {
    if (disks_.contains(name)) throw Error(Code::kUsage, "there are two disks named {}", name);
    const DiskFolder folder(name, path);
    for (const auto& [other_name, other] : disks_) {
      if (overlap(folder.path(), other.folder.path()))
        throw Error(Code::kUsage, "the folders of the disks {} and {} overlap", other_name, name);
    }
    for (const cluster::OriginInfo& origin : origins.describe()) {
      if (!overlap(folder.path(), origin.place)) continue;
      throw Error(Code::kUsage, "the disk {} overlaps the origin {}, which tenants may read", name,
                  printable(origin.place));
    }
    disks_.try_emplace(name, folder);
  }
  if (disks_.empty()) return;
  watch_.emplace([this] {
    for (auto& [name, disk] : disks_) {
      for (DiskQueue* queue : {&disk.reads, &disk.writes, &disk.listings, &disk.sweeps})
        queue->give_up_after(kLongestStall);
    }
    return std::chrono::seconds(1);
  });
}

std::vector<std::string> Disks::names() const {
  std::vector<std::string> names;
  names.reserve(disks_.size());
  for (const auto& [name, disk] : disks_) names.push_back(name);
  return names;
}

Disk& Disks::named(const std::string& name) {
  const auto found = disks_.find(name);
  if (found != disks_.end()) return found->second;
  throw Error(Code::kIo, "the node offers no disk named {}", quote(name))
      .with_hint("`headrace serve --disk NAME=FOLDER` offers one");
}

}  // namespace headrace::node
