#include "frontend/nfs/records.h"
#include "frontend/nfs/request.h"
#include "volume/space.h"
#include "volume/user_edits.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr uint32_t kAccessRead = 0x01;
constexpr uint32_t kAccessLookUp = 0x02;
constexpr uint32_t kAccessModifyAndExtend = 0x0c;
constexpr uint32_t kAccessDelete = 0x10;
constexpr uint32_t kAccessExecute = 0x20;

// Hard and symbolic links, the same answers for every file, and times that can be set.
constexpr uint32_t kProperties = 0x1b;

void check_guard(const WireTime* guard, const Inode& inode) {
  const WireTime changed = wire_time(Time::from_ns(inode.changed_ns));
  if (guard != nullptr &&
      (guard->seconds != changed.seconds || guard->nanoseconds != changed.nanoseconds))
    throw Refusal(kNotInSync, inode.name);
}

uint32_t rights_in(const Request& request, const Inode& inode) {
  const auto has = [&](unsigned rights) { return may(request.user, inode, rights); };
  uint32_t rights = has(kMayRead) ? kAccessRead : 0;
  if (inode.is_directory()) {
    if (has(kMaySearch)) rights |= kAccessLookUp;
    if (request.terms.is_writable && has(kMayWrite | kMaySearch))
      rights |= kAccessModifyAndExtend | kAccessDelete;
    return rights;
  }
  // What is written to a device or a pipe never comes here.
  if ((request.terms.is_writable || !inode.is_file()) && has(kMayWrite))
    rights |= kAccessModifyAndExtend;
  if (has(kMaySearch) && (inode.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0)
    rights |= kAccessExecute;
  return rights;
}

}  // namespace

void get_attributes(Request& request) { request.put_attributes(request.inode()); }

void set_attributes(Request& request) {
  const Decoded asked(xdr_WireSetAttributes, request.arguments);
  const Changes changes = changes_in(asked->changes);
  const bool is_touch = asked->changes.accessed.how != 2 && asked->changes.modified.how != 2;
  const Inode before = request.inode();
  check_guard(asked->if_changed_at, before);
  // Committing pending writes moves the time that the guard is about.
  const bool can_move = request.volume->files().find(before.id) != nullptr;
  request.put_changed(edit_file(*request.volume, before.id, [&](Edit& edit) {
    if (!can_move) check_guard(asked->if_changed_at, edit.change(before.id));
    change_as(edit, request.user, before.id, changes, is_touch);
  }));
}

void get_access(Request& request) {
  const Decoded asked(xdr_WireAccess, request.arguments);
  const Inode inode = request.inode();
  request.put_known(inode);
  request.results.number(asked->rights & rights_in(request, inode));
}

void read_link(Request& request) {
  const Inode link = request.inode();
  if (!link.is_link()) throw Refusal(EINVAL, link.name);
  request.put_known(link);
  request.results.text(link.target);
}

void get_space(Request& request) {
  request.put_known(request.inode());
  const auto [used, free] = space_at(*request.volume, request.handle.inode);
  const auto bytes = static_cast<uint64_t>(free.bytes);
  const auto files = static_cast<uint64_t>(free.inodes);
  request.results.put(xdr_WireSpace,
                      {bytes + used.bytes, bytes, bytes, files + used.inodes, files, files, 0});
}

void get_features(Request& request) {
  constexpr WireSizes kSizes{kLargestTransferBytes, kLargestTransferBytes, 4 * kKiB};
  request.put_known(request.inode());
  request.results.put(xdr_WireFeatures,
                      {kSizes, kSizes, 64 * kKiB, kLargestFileBytes, {0, 1}, kProperties});
}

void get_naming(Request& request) {
  request.put_known(request.inode());
  request.results.put(xdr_WireNaming, {kMostLinks, kLongestName, TRUE, TRUE, FALSE, TRUE});
}

}  // namespace headrace::nfs
