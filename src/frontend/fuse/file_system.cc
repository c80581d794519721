#include "frontend/fuse/file_system.h"

#include <filesystem>
#include "cluster/cluster_store.h"

#include "base/text.h"
#include "volume/names.h"

namespace headrace::fuse {
namespace {

// What programs size their buffers by.
constexpr blksize_t kBlockBytes = 128 * kKiB;

volume::Id find_root(volume::Volume& volume, const std::string& path) {
  volume::Id id = volume::kRoot;
  for (const auto& name : std::filesystem::path("/" + path).lexically_normal().relative_path()) {
    if (name.empty()) continue;
    const auto found = volume::lookup(volume, {id, name});
    if (!found || !found->is_directory()) {
      throw Error(Code::kNotFound, "{}{}: cannot mount it: {} {}", volume.name(), printable(path),
                  quote(name.native()), found ? "is not a directory" : "does not exist");
    }
    id = found->id;
  }
  return id;
}

timespec timespec_of(volume::Time time) { return {time.seconds, time.nanoseconds}; }

}  // namespace

struct stat status_of(const volume::Inode& inode) {
  struct stat status = {};
  status.st_ino = inode.id;
  status.st_mode = inode.mode;
  status.st_nlink = inode.links;
  status.st_uid = inode.uid;
  status.st_gid = inode.gid;
  status.st_rdev = inode.device;
  status.st_size = inode.is_directory() ? 4096 : static_cast<off_t>(inode.size);
  status.st_blksize = kBlockBytes;
  status.st_blocks = static_cast<blkcnt_t>(divide_up(inode.stored_bytes, 512));
  status.st_atim = timespec_of(inode.accessed);
  status.st_mtim = timespec_of(inode.modified);
  status.st_ctim = timespec_of(volume::Time::from_ns(inode.changed_ns));
  return status;
}

FileSystem::FileSystem(const Settings& given)
    : settings(given),
      front({.cache = given.cache,
             .opener = cluster::with_cluster(given.opener, given.cluster),
             .prefers_nodes = !cluster::resolve(given.cluster).nodes.empty()}),
      volume(volume::Catalog(given.catalog), given.volume, given.opener,
             {.session = {.lease = given.lease},
              .front =
                  [this](const volume::Inode& file, std::shared_ptr<Reader> direct) {
                    return front.open(volume.tables(), file, std::move(direct));
                  }}),
      root(find_root(volume, given.path)),
      told(given.metadata_ttl) {}

volume::Id FileSystem::id_of(fuse_ino_t node) const {
  if (node == FUSE_ROOT_ID) return root;
  return passthrough ? Passthrough::id_of(node) : node;
}

fuse_ino_t FileSystem::node_of(volume::Id id) const {
  if (id == root) return FUSE_ROOT_ID;
  return passthrough ? passthrough->node_of(id) : id;
}

fuse_entry_param FileSystem::entry_of(const volume::Inode& inode) {
  told.note(inode, true);
  const double ttl = seconds_of(settings.metadata_ttl);
  return {
      .ino = passthrough && inode.is_file() ? passthrough->renew_node(inode) : node_of(inode.id),
      .attr = status_of(inode),
      .attr_timeout = ttl,
      .entry_timeout = ttl};
}

void FileSystem::reply_entry(fuse_req_t request, const volume::Inode& inode) {
  const fuse_entry_param entry = entry_of(inode);
  fuse_reply_entry(request, &entry);
}

void FileSystem::reply_attributes(fuse_req_t request, const volume::Inode& inode) {
  told.note(inode, false);
  const struct stat status = status_of(inode);
  fuse_reply_attr(request, &status, seconds_of(settings.metadata_ttl));
}

void FileSystem::drop_attributes(volume::Id id) const {
  fuse_lowlevel_notify_inval_inode(session, node_of(id), -1, 0);
}

void FileSystem::refuse_once(fuse_req_t request, const volume::Inode& inode, bool is_doubtful) {
  if (retries.must_refuse(fuse_req_ctx(request)->pid, inode.id, is_doubtful))
    throw volume::Refusal(ESTALE, inode.name);
}

}  // namespace headrace::fuse
