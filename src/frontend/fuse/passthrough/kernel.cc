#include "frontend/fuse/passthrough/kernel.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "store/local_file.h"

namespace headrace::fuse {
namespace {

// Of protocol 7.40, which the system's headers may not have.
constexpr uint32_t kHasMoreFlags = 1U << 30;
constexpr uint32_t kPassthroughFlag = 1U << 5;  // Among those.
constexpr uint32_t kOpenPassthrough = 1U << 7;

struct InitRequest {
  fuse_in_header header;
  std::array<uint32_t, 3> versions_and_read_ahead;
  uint32_t flags;
  uint32_t more_flags;
};
struct InitReply {
  fuse_out_header header;
  std::array<uint32_t, 3> versions_and_read_ahead;
  uint32_t flags;
  std::array<uint32_t, 4> limits;
  uint32_t more_flags;
  uint32_t depth;
  std::array<uint32_t, 6> rest;
};
static_assert(sizeof(InitReply) == sizeof(fuse_out_header) + sizeof(fuse_init_out));
struct OpenReply {
  uint64_t handle;
  uint32_t flags;
  int32_t backing;
};
struct BackingMap {
  int32_t descriptor;
  uint32_t flags = 0;
  uint64_t padding = 0;
};
constexpr auto kOpenBacking = _IOW(229, 1, BackingMap);
constexpr auto kCloseBacking = _IOW(229, 2, uint32_t);

int checked(ssize_t result) {
  if (result < 0) throw system_error(errno, "start a session on", "/dev/fuse");
  return static_cast<int>(result);
}

// libfuse writes its answer to a pipe that has the device's number meanwhile.
InitReply reply_of_libfuse(fuse_session* session, const fuse_buf& request) {
  const int device = fuse_session_fd(session);
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK));
  const Descriptor reading(ends[0]);
  const Descriptor writing(ends[1]);
  const Descriptor kept(checked(::fcntl(device, F_DUPFD_CLOEXEC, 0)));
  checked(::dup3(writing.get(), device, O_CLOEXEC));
  fuse_session_process_buf(session, &request);
  checked(::dup3(kept.get(), device, O_CLOEXEC));
  InitReply reply{};
  checked(::read(reading.get(), &reply, sizeof reply));
  return reply;
}

}  // namespace

bool start_with_passthrough(fuse_session* session, uint32_t depth) {
  // The device refuses a buffer that could not hold a write.
  std::vector<char> bytes(2 * kMiB);
  const int device = fuse_session_fd(session);
  const auto size = static_cast<size_t>(checked(::read(device, bytes.data(), bytes.size())));
  InitRequest request{};
  std::memcpy(&request, bytes.data(), sizeof request);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): they are flags.
  InitReply reply = reply_of_libfuse(session, {.size = size, .mem = bytes.data()});
  const bool is_offered = reply.header.len == sizeof reply &&
                          (request.flags & kHasMoreFlags) != 0 &&
                          (request.more_flags & kPassthroughFlag) != 0;
  if (is_offered) {
    reply.flags |= kHasMoreFlags;
    reply.more_flags |= kPassthroughFlag;
    reply.depth = depth;
  }
  checked(::write(device, &reply, std::min<size_t>(reply.header.len, sizeof reply)));
  return is_offered;
}

Backing::Backing(fuse_session* session, int descriptor) : device_(fuse_session_fd(session)) {
  const BackingMap map{descriptor};
  id_ = ::ioctl(device_, kOpenBacking, &map);
  if (id_ <= 0) throw system_error(errno, "hand it to the kernel", "a copy");
}

Backing::~Backing() { ::ioctl(device_, kCloseBacking, &id_); }

int Backing::reply_open(fuse_req_t request, uint64_t handle) const {
  const OpenReply reply{handle, kOpenPassthrough, id_};
  return fuse_reply_buf(request, reinterpret_cast<const char*>(&reply), sizeof reply);
}

}  // namespace headrace::fuse
