#include "frontend/webhdfs/operations.h"
#include "frontend/webhdfs/people.h"
#include "volume/file.h"
#include "volume/user_edits.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;

// Hadoop has no set-id bits, so it leaves a directory's as they are.
Reply apply(const Call& call, const Changes& changes) {
  call.use([&](const Open& volume) {
    const Id id = inode_of(call, *volume, Right::kWrite).id;
    edit_file(*volume, id, [&](Edit& edit) {
      Changes own = changes;
      if (const Inode& inode = edit.take(id); own.permissions && inode.is_directory())
        *own.permissions |= inode.mode & (S_ISUID | S_ISGID);
      change_as(edit, call.caller.user, id, own, true);
    });
  });
  return {};
}

std::optional<Time> time_in(const Call& call, std::string_view parameter) {
  const int64_t ms = call.number(parameter, -1).value_or(-1);
  return ms < 0 ? std::nullopt : std::optional(Time{ms / 1000, ms % 1000 * 1'000'000});
}

}  // namespace

Reply set_owner(const Call& call) {
  const std::string owner = call.text("owner");
  const std::string group = call.text("group");
  if (owner.empty() && group.empty())
    throw Fault(Thrown::kIllegalArgument, "Both owner and group are empty.");
  Changes changes;
  if (!owner.empty()) changes.uid = People(*call.caller.known).uid_of(owner);
  if (!group.empty()) changes.gid = People::gid_of(group);
  return apply(call, changes);
}

Reply set_permission(const Call& call) {
  return apply(call, {.permissions = call.permissions().value_or(0755)});
}

Reply set_times(const Call& call) {
  return apply(call, {.accessed = time_in(call, "accesstime"),
                      .modified = time_in(call, "modificationtime")});
}

// Redundancy is the pool's, so it only agrees to what a status shows.
Reply set_replication(const Call& call) {
  const int64_t copies = call.number("replication", 1).value_or(1);
  bool is_file = false;
  call.use([&](const Open& volume) {
    const Trail trail = volume->tables().get(
        [&](Scope& scope) { return reach(scope, call.caller, call.location, Right::kWrite); });
    is_file = trail.exists() && S_ISREG(trail.type());
  });
  return boolean_reply(is_file && copies == 1);
}

Reply get_acl_status(const Call& call) {
  Inode inode = top_inode();
  if (!call.location.is_top())
    call.use([&](const Open& volume) { inode = inode_of(call, *volume, Right::kList); });
  People people(*call.caller.known);
  return json_reply(fmt::format(
      R"({{"AclStatus":{{"entries":[],"group":{},"owner":{},"permission":"{:o}","stickyBit":{}}}}})",
      people.group(inode.gid), people.user(inode.uid), inode.mode & (S_ISVTX | ACCESSPERMS),
      (inode.mode & S_ISVTX) != 0));
}

Reply check_permission(const Call& call) {
  const std::string action = call.required("fsaction");
  unsigned rights = 0;
  for (size_t at = 0; at < 3; ++at) {
    if (action.size() != 3 || (action[at] != '-' && action[at] != "rwx"[at]))
      throw invalid_parameter("fsaction", "it must be like r-x");
    if (action[at] != '-') rights |= kMayRead >> at;
  }
  call.use([&](const Open& volume) {
    if ((rights & kMayRead) != 0) inode_of(call, *volume, Right::kRead);
    check_access(call.caller.user,
                 inode_of(call, *volume, (rights & kMayWrite) != 0 ? Right::kWrite : Right::kList),
                 rights);
  });
  return {};
}

}  // namespace headrace::hdfs_gateway
