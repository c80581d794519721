#include "frontend/nfs/request.h"

#include <sys/sysmacros.h>

#include <algorithm>

#include "frontend/gateway/text.h"
#include "volume/names.h"

namespace headrace::nfs {
namespace {

using volume::Id;
using volume::Inode;
using volume::Refusal;
using volume::Time;

// By NFS's numbers.
constexpr std::array<uint32_t, 8> kTypes{0,       S_IFREG, S_IFDIR,  S_IFBLK,
                                         S_IFCHR, S_IFLNK, S_IFSOCK, S_IFIFO};
constexpr uint64_t kDirectoryBytes = 4096;
constexpr size_t kDeepest = 65536;

std::optional<Time> time_in(const WireNewTime& wire, Time now) {
  if (wire.how == 0) return std::nullopt;
  if (wire.how == 1) return now;
  const WireTime& time = wire.WireNewTime_u.time;
  if (time.nanoseconds >= 1'000'000'000) throw Refusal(EINVAL, "a time");
  return Time{time.seconds, time.nanoseconds};
}

template <typename Value>
std::optional<Value> optional_of(const Value* value) {
  return value == nullptr ? std::nullopt : std::optional(*value);
}

bool is_under(volume::Scope& scope, Id directory, Id top) {
  for (size_t depth = 0; directory != top; ++depth) {
    const std::map<Id, Inode> found = volume::read_bare_inodes(scope, {directory});
    if (directory == volume::kRoot || found.empty() || depth == kDeepest) return false;
    directory = found.begin()->second.parent;
  }
  return true;
}

}  // namespace

Inode Request::inode() const {
  Inode found = volume::stat(*volume, handle.inode);
  if (found.links == 0) throw Refusal(ESTALE, found.name);
  return found;
}

Inode Request::directory(unsigned rights) const {
  Inode found = inode();
  if (!found.is_directory()) throw Refusal(ENOTDIR, found.name);
  volume::check_access(user, found, rights);
  return found;
}

Id Request::parent_of(const Inode& directory) const {
  if (directory.id == handle.top) return handle.top;
  const auto is_inside = [&](volume::Scope& scope) {
    return is_under(scope, directory.parent, handle.top);
  };
  if (handle.top != volume::kRoot && !volume->tables().get(is_inside))
    throw Refusal(ESTALE, directory.name);
  return directory.parent;
}

Id Request::id_of(const WireHandle& other) const {
  const Handle parsed = Handle::parse(view_of(other));
  if (parsed.volume != handle.volume || parsed.exported != handle.exported)
    throw Refusal(EXDEV, "a handle");
  if (parsed.inode != handle.inode &&
      !gateway::is_same_secret(view_of(other), parsed.signed_for(volume->description())))
    throw Refusal(ESTALE, "a handle");
  return parsed.inode;
}

volume::Name Request::name_of(const WireName& name) const {
  return {id_of(name.directory), std::string(view_of(name.text))};
}

void Request::put_attributes(const Inode& inode) {
  const auto type =
      static_cast<u_int>(std::ranges::find(kTypes, inode.mode & S_IFMT) - kTypes.begin());
  results.put(xdr_WireAttributes,
              {.type = type,
               .permissions = inode.mode & ALLPERMS,
               .links = static_cast<u_int>(std::min<uint64_t>(inode.links, UINT32_MAX)),
               .uid = inode.uid,
               .gid = inode.gid,
               .size = inode.is_directory() ? kDirectoryBytes : inode.size,
               .used = inode.stored_bytes,
               .device = {major(inode.device), minor(inode.device)},
               .file_system = handle.volume,
               .id = inode.id,
               .accessed = wire_time(inode.accessed),
               .modified = wire_time(inode.modified),
               .changed = wire_time(Time::from_ns(inode.changed_ns))});
}

void Request::put_known(const Inode& inode) {
  results.flag(true);
  put_attributes(inode);
}

void Request::put_handle(Id id) {
  results.text(
      Handle{handle.volume, handle.exported, handle.top, id}.signed_for(volume->description()));
}

void Request::put_changed(const std::optional<Inode>& after) {
  results.flag(false).flag(after.has_value());
  if (after) put_attributes(*after);
}

// The change has been made, so nothing here may make the call fail.
void Request::put_changed(Id directory) {
  std::optional<Inode> after;
  try {
    after = volume::stat(*volume, directory);
  } catch (const Error&) {
    after.reset();
  }
  put_changed(after);
}

volume::Changes changes_in(const WireChanges& wire) {
  const Time now = Time::now();
  volume::Changes changes{optional_of(wire.permissions), optional_of(wire.uid),
                          optional_of(wire.gid),         optional_of(wire.size),
                          time_in(wire.accessed, now),   time_in(wire.modified, now)};
  if (changes.uid == UINT32_MAX) changes.uid.reset();
  if (changes.gid == UINT32_MAX) changes.gid.reset();
  return changes;
}

WireTime wire_time(Time time) {
  return {static_cast<u_int>(std::clamp<int64_t>(time.seconds, 0, UINT32_MAX)),
          static_cast<u_int>(time.nanoseconds)};
}

uint32_t type_numbered(uint32_t number) { return number < kTypes.size() ? kTypes.at(number) : 0; }

}  // namespace headrace::nfs
