#include "net/socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace headrace {
namespace {

Moved moved_by(ssize_t result, Moved::State wait) {
  if (result > 0) return {.bytes = static_cast<size_t>(result)};
  if (result == 0) return {.state = Moved::State::kEnded};
  if (errno == EAGAIN || errno == EINTR) return {.state = wait};
  return {.state = Moved::State::kFailed, .error = errno};
}

}  // namespace

Socket::~Socket() {
  if (is_open()) ::close(descriptor_);
}

void Socket::set(int level, int option, int value) const {
  ::setsockopt(descriptor_, level, option, &value, sizeof value);
}

Moved receive_from(int socket, std::span<char> into, int flags) {
  return moved_by(::recv(socket, into.data(), into.size(), flags), Moved::State::kNeedsRead);
}

Moved send_to(int socket, std::string_view first, std::string_view second, int flags) {
  std::array<iovec, 2> pieces{{{const_cast<char*>(first.data()), first.size()},
                               {const_cast<char*>(second.data()), second.size()}}};
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  flags |= MSG_NOSIGNAL;
  return moved_by(second.empty() ? ::send(socket, first.data(), first.size(), flags)
                                 : ::sendmsg(socket, &message, flags),
                  Moved::State::kNeedsWrite);
}

Moved peek_at(int socket, char& byte) {
  return receive_from(socket, {&byte, 1}, MSG_PEEK | MSG_DONTWAIT);
}

}  // namespace headrace
