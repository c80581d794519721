#include "proxy/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <system_error>

namespace headrace::proxy {
namespace {

constexpr size_t kLongestHead = 1 << 20;
constexpr int kPipeBytes = 1 << 20;
constexpr int kOn = 1;

int open_socket(uint16_t port, int (*attach)(int, const sockaddr*, socklen_t)) {
  const int descriptor = ::socket(AF_INET, SOCK_STREAM, 0);
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return descriptor;
  const std::string problem = std::generic_category().message(errno);
  ::close(descriptor);
  throw Broken("port " + std::to_string(port) + ": " + problem);
}

}  // namespace

int listen_on(uint16_t port) {
  const int descriptor = open_socket(port, ::bind);
  if (::listen(descriptor, SOMAXCONN) != 0) throw Broken("cannot listen");
  return descriptor;
}

int connect_to(uint16_t port) { return open_socket(port, ::connect); }

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
}

Socket::~Socket() {
  for (const int descriptor : {descriptor_, pipe_[0], pipe_[1]})
    if (descriptor >= 0) ::close(descriptor);
}

void Socket::fill() {
  if (!unread_.empty()) return;
  const ssize_t count = ::read(descriptor_, buffer_.data(), buffer_.size());
  if (count <= 0) throw Broken("closed");
  unread_ = {buffer_.data(), static_cast<size_t>(count)};
}

std::string Socket::read_through(std::string_view end) {
  std::string text;
  while (!text.ends_with(end)) {
    if (text.size() > kLongestHead) throw Broken("a head without end");
    fill();
    const size_t at = unread_.find(end.back());
    text += read_some(at == std::string_view::npos ? at : at + 1);
  }
  return text;
}

std::string_view Socket::read_some(uint64_t most) {
  fill();
  const std::string_view bytes = unread_.substr(0, most);
  unread_.remove_prefix(bytes.size());
  return bytes;
}

void Socket::flush() {
  for (std::string_view rest = unsent_; !rest.empty();) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    if (count <= 0 && !tolerates_closing_) throw Broken("closed");
    rest.remove_prefix(count <= 0 ? rest.size() : count);
  }
  unsent_.clear();
}

uint64_t Socket::pass_to(Socket& to, uint64_t most) {
  if (!unread_.empty()) {
    const std::string_view bytes = read_some(most);
    to.write(bytes);
    return bytes.size();
  }
  to.flush();
  if (pipe_[0] < 0) {
    if (::pipe(pipe_.data()) != 0) throw Broken("no pipe");
    ::fcntl(pipe_[0], F_SETPIPE_SZ, kPipeBytes);  // A smaller one only takes more calls.
  }
  const ssize_t taken = ::splice(descriptor_, nullptr, pipe_[1], nullptr,
                                 std::min<uint64_t>(most, kPipeBytes), SPLICE_F_MOVE);
  if (taken <= 0) throw Broken("closed");
  for (ssize_t left = taken; left > 0;) {
    ssize_t count = ::splice(pipe_[0], nullptr, to.descriptor_, nullptr, left, SPLICE_F_MOVE);
    if (count <= 0 && to.tolerates_closing_)
      count = ::read(pipe_[0], buffer_.data(), buffer_.size());
    if (count <= 0) throw Broken("closed");
    left -= count;
  }
  return taken;
}

void Socket::abort() const {
  const linger none{1, 0};
  ::setsockopt(descriptor_, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

void Socket::hold(double seconds) const {
  if (seconds <= 0) return;
  pollfd watched{descriptor_, POLLRDHUP};
  const timespec timeout{static_cast<time_t>(seconds),
                         static_cast<long>(std::fmod(seconds, 1) * 1e9)};
  if (::ppoll(&watched, 1, &timeout, nullptr) > 0) throw Broken("closed");
}

bool Socket::has_input() const {
  pollfd watched{descriptor_, POLLIN};
  return !unread_.empty() || ::poll(&watched, 1, 0) > 0;
}

bool Socket::speaks_before(const Socket& other) const {
  std::array<pollfd, 2> watched{{{descriptor_, POLLIN}, {other.descriptor_, POLLIN}}};
  if (unread_.empty() && other.unread_.empty()) ::poll(watched.data(), watched.size(), -1);
  return has_input();
}

}  // namespace headrace::proxy
