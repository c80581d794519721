#include <algorithm>

#include "frontend/gateway/spool.h"
#include "frontend/webhdfs/operations.h"
#include "frontend/webhdfs/people.h"
#include "volume/names.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;
using gateway::Spool;

constexpr size_t kPageEntries = 1000;

// Takes a page, and how many more are known to follow. Returns whether it wants those.
using Visit = std::function<bool(const std::vector<Listed>&, size_t)>;

int64_t milliseconds_of(Time time) {
  time.seconds = std::clamp<int64_t>(time.seconds, 0, INT64_MAX / 2000);
  return time.ms();
}

std::string status_of(const Listed& entry, People& people) {
  const Inode& inode = entry.inode;
  std::string type = inode.is_directory() ? R"("DIRECTORY")" : R"("FILE")";
  if (inode.is_link()) type = R"("SYMLINK","symlink":)" + json_text(inode.target);
  // -1 is how Hadoop says that the children have not been counted.
  return fmt::format(
      R"({{"accessTime":{},"blockSize":{},"childrenNum":{},"fileId":{},"group":{},"length":{},)"
      R"("modificationTime":{},"owner":{},"pathSuffix":{},"permission":"{:o}","replication":{},)"
      R"("storagePolicy":0,"type":{}}})",
      inode.is_directory() ? 0 : milliseconds_of(inode.accessed), inode.is_file() ? kBlockBytes : 0,
      inode.is_directory() ? -1 : 0, inode.id, people.group(inode.gid),
      inode.is_file() ? inode.size : 0, milliseconds_of(inode.modified), people.user(inode.uid),
      json_text(entry.name), inode.mode & (S_ISVTX | ACCESSPERMS), inode.is_file() ? 1 : 0, type);
}

Found found_by(const Call& call, Last last) {
  Found found{top_inode()};
  if (call.location.is_top()) return found;
  call.use([&](const Open& volume) {
    const uint64_t mark = volume->files().mark();
    found = volume->tables().get(
        [&](Scope& scope) { return find(scope, call.caller, call.location, Right::kList, last); });
    found.inode = volume->files().with_pending(found.inode, mark);
  });
  return found;
}

Reply status_reply(const Call& call, Last last) {
  People people(*call.caller.known);
  return json_reply(
      fmt::format(R"({{"FileStatus":{}}})", status_of({"", found_by(call, last).inode}, people)));
}

std::vector<Listed> volumes_after(const Call& call, const std::string& after) {
  const Catalog& catalog = call.gateway.volumes().catalog();
  std::vector<Listed> roots;
  for (const Description& one : catalog.list()) {
    if (!one.is_ready || one.name <= after || !call.caller.has_business_in(one.name)) continue;
    roots.push_back({one.name, catalog.tables_of(one).get(
                                   [](Scope& scope) { return named_inode(scope, kRoot); })});
  }
  std::ranges::sort(roots, {}, &Listed::name);
  return roots;
}

// A client could not ask for a name that is not UTF-8, nor go on after it.
bool is_shown(const Call& call, const Found& directory, const Listed& entry, bool may_list) {
  const Inode& inode = entry.inode;
  return (inode.is_file() || inode.is_directory() || inode.is_link()) &&
         gateway::is_utf8(entry.name) &&
         (may_list || call.caller.may_see(call.location.volume, directory.path + "/" + entry.name));
}

// Hadoop plans a job by the lengths in a listing, and fails on a whole one for a name with a ':'.
void adapt(const Call& call, const Volume& volume, Listed& entry) {
  if (call.is_from_java() && entry.name.find(':') != std::string::npos) {
    throw Fault(Thrown::kIo, "Hadoop cannot have a ':' in a name, so rename {}/{}",
                call.location.shown(), entry.name);
  }
  if (!entry.inode.is_link()) return;
  Location link = call.location;
  link.names.push_back(entry.name);
  try {
    entry.inode = volume.tables().get(
        [&](Scope& scope) { return find(scope, call.caller, link, Right::kList).inode; });
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): it is shown as a link.
  }
}

void for_each_page(const Call& call, std::string after, const Visit& visit) {
  if (call.location.is_top()) {
    visit(volumes_after(call, after), 0);
    return;
  }
  const Found found = found_by(call, Last::kFollow);
  if (!found.inode.is_directory()) {
    visit({{"", found.inode}}, 0);
    return;
  }
  check_access(call.caller.user, found.inode, kMayRead | kMaySearch);
  if (!call.caller.may_see(call.location.volume, found.path))
    call.caller.allow(call.location.volume, found.path, Right::kList);
  const bool may_list = call.caller.is_allowed(call.location.volume, found.path, Right::kList);
  call.use([&](const Open& volume) {
    for (bool goes_on = true; goes_on; check_interrupt()) {
      std::vector<Listed> page = list(*volume, found.inode.id, after, kPageEntries + 1);
      const size_t more = page.size() > kPageEntries ? 1 : 0;
      page.resize(page.size() - more);
      if (!page.empty()) after = page.back().name;
      std::erase_if(page, [&](const Listed& one) { return !is_shown(call, found, one, may_list); });
      for (Listed& entry : page) adapt(call, *volume, entry);
      goes_on = visit(page, more) && more > 0;
    }
  });
}

// Returns how many more are known to follow.
size_t add_statuses(const Call& call, const std::string& after, bool wants_all, Spool& spool) {
  People people(*call.caller.known);
  size_t count = 0;
  size_t remaining = 0;
  spool.add(R"({"FileStatuses":{"FileStatus":[)");
  for_each_page(call, after, [&](const std::vector<Listed>& page, size_t more) {
    for (const Listed& entry : page)
      spool.add((count++ == 0 ? "" : ",") + status_of(entry, people));
    remaining = more;
    return wants_all || count == 0;
  });
  spool.add("]}}");
  return remaining;
}

}  // namespace

Reply get_status(const Call& call) { return status_reply(call, Last::kFollow); }

Reply get_link_status(const Call& call) { return status_reply(call, Last::kKeep); }

Reply get_link_target(const Call& call) {
  const Inode link = found_by(call, Last::kKeep).inode;
  if (!link.is_link())
    throw Fault(Thrown::kIo, "Path {} is not a symbolic link", call.location.shown());
  return json_reply(fmt::format(R"({{"Path":{}}})", json_text(link.target)));
}

Reply list_all(const Call& call) {
  Spool spool;
  add_statuses(call, "", true, spool);
  return std::move(spool).finish(json_reply(""));
}

Reply list_batch(const Call& call) {
  Spool spool;
  spool.add(R"({"DirectoryListing":{"partialListing":)");
  const size_t remaining = add_statuses(call, call.text("startafter"), false, spool);
  spool.add(fmt::format(R"(,"remainingEntries":{}}}}})", remaining));
  return std::move(spool).finish(json_reply(""));
}

}  // namespace headrace::hdfs_gateway
