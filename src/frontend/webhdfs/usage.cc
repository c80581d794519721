#include "frontend/webhdfs/operations.h"
#include "volume/quota_changes.h"
#include "volume/space.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

// What Hadoop sends for a quota that stays as it is, and for one that goes.
constexpr int64_t kUnchanged = INT64_MAX;
constexpr int64_t kNoQuota = -1;

struct Totals {
  uint64_t directories = 0;
  uint64_t files = 0;
  uint64_t length = 0;
  uint64_t stored = 0;
  Usage most{kNoQuota, kNoQuota};

  void add(const Inode& inode) {
    ++(inode.is_directory() ? directories : files);
    length += inode.is_file() ? inode.size : 0;
    stored += inode.stored_bytes;
  }
};

Totals totals_of(const Call& call, const Volume& volume) {
  const Found top = volume.tables().get(
      [&](Scope& scope) { return find(scope, call.caller, call.location, Right::kList); });
  call.caller.allow(volume.name(), top.path, Right::kList);
  Totals totals;
  totals.add(top.inode);
  if (!top.inode.is_directory()) return totals;
  walk_directories(volume.tables(), {top.inode}, [&](const Spot& directory) {
    check_access(call.caller.user, directory.inode, kMayRead | kMaySearch);
    for_each_page(volume.tables(), directory.inode.id, [&](const std::vector<Listed>& page) {
      check_interrupt();
      for (const Listed& entry : page) totals.add(entry.inode);
    });
    return true;
  });
  if (top.inode.quota == top.inode.id) {
    const Usage most = volume.tables().get(read_quotas)[top.inode.id].most;
    totals.most = {most.bytes > 0 ? most.bytes : kNoQuota,
                   most.inodes > 0 ? most.inodes : kNoQuota};
  }
  return totals;
}

Totals totals_for(const Call& call) {
  Totals totals;
  call.use([&](const Open& volume) { totals = totals_of(call, *volume); });
  return totals;
}

std::string quota_members(const Totals& totals) {
  return fmt::format(R"("quota":{},"spaceConsumed":{},"spaceQuota":{},"typeQuota":{{}})",
                     totals.most.inodes, totals.stored, totals.most.bytes);
}

std::optional<uint64_t> limit_in(const Call& call, std::string_view parameter) {
  const int64_t limit = call.number(parameter, kNoQuota).value_or(kUnchanged);
  if (limit == 0) throw invalid_parameter(parameter, "a quota must be at least 1");
  if (limit == kUnchanged) return std::nullopt;
  return limit == kNoQuota ? 0 : limit;
}

Space space_of(const Call& call) {
  Space space;
  call.use([&](const Open& volume) {
    space = space_at(*volume, inode_of(call, *volume, Right::kList).id);
  });
  return space;
}

// Volumes may share a disk, so their room does not add up.
Space space_of_all(const Call& call) {
  Space all;
  for (const Description& one : call.gateway.volumes().catalog().list()) {
    if (!one.is_ready || !call.caller.has_business_in(one.name)) continue;
    call.gateway.volumes().use(one.name, [&](const Open& volume) {
      const Space own = space_at(*volume, kRoot);
      all.used += own.used;
      all.free.bytes = std::max(all.free.bytes, own.free.bytes);
    });
  }
  return all;
}

}  // namespace

Reply get_content_summary(const Call& call) {
  const Totals totals = totals_for(call);
  return json_reply(fmt::format(
      R"({{"ContentSummary":{{"directoryCount":{},"ecPolicy":"{}","fileCount":{},"length":{},)"
      R"("snapshotDirectoryCount":0,"snapshotFileCount":0,"snapshotLength":0,"snapshotSpaceConsumed":0,{}}}}})",
      totals.directories, totals.directories == 0 ? "Replicated" : "", totals.files, totals.length,
      quota_members(totals)));
}

Reply get_quota_usage(const Call& call) {
  const Totals totals = totals_for(call);
  return json_reply(fmt::format(R"({{"QuotaUsage":{{"fileAndDirectoryCount":{},{}}}}})",
                                totals.directories + totals.files, quota_members(totals)));
}

Reply set_limits(const Call& call) {
  if (!call.caller.tenant->is_admin)
    throw Fault(Thrown::kAccessControl, "Only an administrator may set a quota.");
  const Limits limits{limit_in(call, "storagespacequota"), limit_in(call, "namespacequota")};
  call.use([&](const Open& volume) {
    const Found found = volume->tables().get(
        [&](Scope& scope) { return find(scope, call.caller, call.location, Right::kWrite); });
    if (!found.inode.is_directory())
      throw Fault(Thrown::kNotFound, "{} is not a directory", call.location.shown());
    set_quota(*volume, {found.inode, found.path.substr(found.path.empty() ? 0 : 1)}, limits);
  });
  return {};
}

Reply get_space(const Call& call) {
  const Space space = call.location.is_top() ? space_of_all(call) : space_of(call);
  return json_reply(fmt::format(R"({{"FsStatus":{{"capacity":{},"remaining":{},"used":{}}}}})",
                                space.used.bytes + space.free.bytes, space.free.bytes,
                                space.used.bytes));
}

}  // namespace headrace::hdfs_gateway
