// The least work that serves a local file through FUSE: each read, of up to 512 KiB, is spliced
// from the page cache. The mount has one file, called `file`.
//
// Usage: bench_bare_mount FILE DIR cached|direct. It runs until DIR is unmounted. With `direct`,
// reads skip the mount's own page cache, and so a copy.
#define FUSE_USE_VERSION 312

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>

namespace {

constexpr unsigned kReadBytes = 512 << 10;
constexpr fuse_ino_t kFileInode = FUSE_ROOT_ID + 1;
constexpr double kValidSeconds = 3600;

struct Source {
  int descriptor = -1;
  off_t size = 0;
  bool is_direct = false;
};

const Source& source_of(fuse_req_t request) {
  return *static_cast<const Source*>(fuse_req_userdata(request));
}

struct stat status_of(fuse_req_t request, fuse_ino_t inode) {
  struct stat status = {};
  status.st_ino = inode;
  status.st_nlink = 1;
  status.st_mode = inode == kFileInode ? S_IFREG | 0444 : S_IFDIR | 0555;
  status.st_size = inode == kFileInode ? source_of(request).size : 0;
  return status;
}

void on_init(void*, fuse_conn_info* connection) {
  connection->want |= connection->capable & (FUSE_CAP_SPLICE_WRITE | FUSE_CAP_SPLICE_MOVE);
  // It bounds reads too. A larger reply would not fit in a pipe, and would be copied.
  connection->max_write = kReadBytes;
}

void on_lookup(fuse_req_t request, fuse_ino_t, const char* name) {
  if (std::string_view(name) != "file") {
    fuse_reply_err(request, ENOENT);
    return;
  }
  const fuse_entry_param entry = {.ino = kFileInode,
                                  .attr = status_of(request, kFileInode),
                                  .attr_timeout = kValidSeconds,
                                  .entry_timeout = kValidSeconds};
  fuse_reply_entry(request, &entry);
}

void on_getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
  const struct stat status = status_of(request, inode);
  fuse_reply_attr(request, &status, kValidSeconds);
}

void on_open(fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
  file->direct_io = source_of(request).is_direct;
  fuse_reply_open(request, file);
}

void on_read(fuse_req_t request, fuse_ino_t, size_t size, off_t offset, fuse_file_info*) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  constexpr auto kFlags = static_cast<fuse_buf_flags>(FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK);
  fuse_bufvec range = {
      .count = 1,
      .buf = {{.size = size, .flags = kFlags, .fd = source_of(request).descriptor, .pos = offset}}};
  fuse_reply_data(request, &range, FUSE_BUF_SPLICE_MOVE);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  Source source = {.descriptor = ::open(argv[1], O_RDONLY | O_CLOEXEC),
                   .is_direct = std::string_view(argv[3]) == "direct"};
  struct stat status = {};
  if (source.descriptor < 0 || ::fstat(source.descriptor, &status) != 0) {
    std::perror(argv[1]);
    return 1;
  }
  source.size = status.st_size;

  const fuse_lowlevel_ops operations = {.init = on_init,
                                        .lookup = on_lookup,
                                        .getattr = on_getattr,
                                        .open = on_open,
                                        .read = on_read};
  fuse_args arguments = {.argc = 1, .argv = argv};
  const std::unique_ptr<fuse_session, void (*)(fuse_session*)> session(
      fuse_session_new(&arguments, &operations, sizeof(operations), &source), fuse_session_destroy);
  if (!session || fuse_session_mount(session.get(), argv[2]) != 0) return 1;
  const std::unique_ptr<fuse_loop_config, void (*)(fuse_loop_config*)> threads(
      fuse_loop_cfg_create(), fuse_loop_cfg_destroy);
  const int result = fuse_session_loop_mt(session.get(), threads.get());
  fuse_session_unmount(session.get());
  return result == 0 ? 0 : 1;
}
