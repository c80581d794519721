#include "net/direct_connection.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <future>
#include <thread>

#include "base/error.h"
#include "base/exit_gate.h"

namespace headrace {
namespace {

using enum Setback::Kind;

// One wait, and the time that may pass unchecked before it, stay within kInterruptInterval even
// when the kernel rounds the wait up.
constexpr Duration kLongestWait = kInterruptInterval / 2;
constexpr Duration kLongestUnchecked = kInterruptInterval / 4;
// A socket's timeout does not run while bytes flow.
constexpr size_t kMostBytesPerCall = 8 * kMiB;

std::string message_of(int number) { return std::generic_category().message(number); }

struct Lookup {
  int failure = 0;
  std::shared_ptr<addrinfo> addresses;
};

Lookup look_up(const std::string& host, const std::string& port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure = ::getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
  if (failure != 0) return {.failure = failure};
  return {.addresses = {found, ::freeaddrinfo}};
}

// getaddrinfo cannot be interrupted, so a name gets a thread that can be left behind.
std::shared_ptr<addrinfo> resolve(const std::string& host, const std::string& port,
                                  Duration timeout) {
  Lookup lookup = look_up(host, port, AI_NUMERICHOST);
  if (lookup.addresses) return lookup.addresses;
  std::packaged_task task([host, port] { return look_up(host, port, 0); });
  std::future<Lookup> result = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    throw Setback(kUnreachable, fmt::format("its name cannot be looked up: {}", error.what()));
  }
  for (const auto start = Clock::now(); result.wait_for(kLongestWait) != std::future_status::ready;
       check_interrupt()) {
    if (since(start) >= timeout) throw Setback(kUnreachable, "looking up its name timed out");
  }
  lookup = result.get();
  if (!lookup.addresses) throw Setback(kUnreachable, ::gai_strerror(lookup.failure));
  return lookup.addresses;
}

}  // namespace

DirectConnection::DirectConnection(const Url& server, const TlsContext* tls, Duration timeout) {
  const Clock::time_point start = Clock::now();
  const std::string host =
      server.host.starts_with('[') ? server.host.substr(1, server.host.size() - 2) : server.host;
  connect(server, host, timeout);
  if (tls == nullptr) return;
  try {
    tls_ = std::make_unique<TlsSession>(*tls, socket_.get(), host);
  } catch (const Error& error) {
    throw Setback(kRefused, error.what());
  }
  for (Moved moved = tls_->shake_hands(); !moved.is_done(); moved = tls_->shake_hands()) {
    if (!moved.must_wait()) {
      const bool is_cut = moved.error != 0 || moved.state == Moved::State::kEnded;
      if (!is_cut) throw Setback(kRefused, tls_->problem());
      throw Setback(kUnreachable, "it broke off the TLS handshake: " + problem_of(moved));
    }
    if (since(start) >= timeout) {
      throw Setback(kUnreachable,
                    fmt::format("the TLS handshake took over {:.1f} s", seconds_of(timeout)));
    }
    wait_after(moved);
    check_now_and_then();
  }
}

DirectConnection::~DirectConnection() {
  if (!tls_) return;
  try {
    const ExitGate gate;
    tls_.reset();
  } catch (const Error&) {
    std::ignore = tls_.release();  // OpenSSL may be gone already.
  }
}

void DirectConnection::connect(const Url& server, const std::string& host, Duration timeout) {
  const Clock::time_point start = Clock::now();
  const std::string usual_port = server.scheme == "https" ? "443" : "80";
  const auto addresses = resolve(host, server.port.empty() ? usual_port : server.port, timeout);
  int failure = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    socket_ = Socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const bool is_made =
        socket_.is_open() && ::connect(socket_.get(), address->ai_addr, address->ai_addrlen) == 0;
    failure = is_made ? 0 : errno;
    if (failure == EINPROGRESS) {
      // An address that swallows packets leaves time for the next.
      const Duration left = timeout - since(start);
      failure = finish_connecting(Clock::now(), address->ai_next == nullptr ? left : left / 2);
    }
    if (failure == 0) break;
  }
  if (failure != 0) throw Setback(kUnreachable, message_of(failure));
  socket_.set(IPPROTO_TCP, TCP_NODELAY, 1);
  const timeval wait{.tv_usec = kLongestWait.count()};
  if (::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) != 0 ||
      ::fcntl(socket_.get(), F_SETFL, 0) != 0) {
    throw Setback(kUnreachable, message_of(errno));
  }
}

int DirectConnection::finish_connecting(Clock::time_point start, Duration timeout) {
  while (wait_for(POLLOUT) == 0) {
    if (since(start) >= timeout) return ETIMEDOUT;
    check_now_and_then();
  }
  int failure = 0;
  socklen_t size = sizeof failure;
  return ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &failure, &size) == 0 ? failure : errno;
}

bool DirectConnection::is_quiet() const {
  char next = 0;
  return peek_at(socket_.get(), next).must_wait();
}

bool DirectConnection::send(std::string_view head, std::string_view body, Duration silence) {
  silence_ = silence;
  moved_at_ = checked_at_ = Clock::now();
  has_heard_ = false;
  while (!head.empty() || !body.empty()) {
    const Moved moved =
        tls_ ? tls_->write(head.empty() ? body : head)
             : send_to(socket_.get(), head, body.substr(0, kMostBytesPerCall), MSG_DONTWAIT);
    if (!moved.is_done() && !moved.must_wait()) return false;
    const size_t of_head = std::min(moved.bytes, head.size());
    head.remove_prefix(of_head);
    body.remove_prefix(moved.bytes - of_head);
    keep_time(moved);
    if (moved.must_wait() && (wait_for(POLLIN | POLLOUT) & POLLIN) != 0) {
      // What TLS says on its own account is no answer.
      if (!tls_ || !tls_->peek().must_wait()) return false;
    }
  }
  return true;
}

size_t DirectConnection::receive(std::span<char> into, int flags) {
  into = into.first(std::min(into.size(), kMostBytesPerCall));
  for (;;) {
    const Moved moved = tls_ ? tls_->read(into) : receive_from(socket_.get(), into, flags);
    if (moved.state == Moved::State::kEnded) return 0;
    if (moved.state == Moved::State::kFailed) throw Setback(kCut, problem_of(moved));
    has_heard_ = has_heard_ || moved.is_done();
    keep_time(moved);
    if (moved.is_done()) return moved.bytes;
    if (tls_) wait_after(moved);
  }
}

void DirectConnection::receive_all(std::span<char> into) {
  while (!into.empty()) {
    const size_t size = receive(into, MSG_WAITALL);
    if (size == 0) throw Setback(kCut, "its answer was cut short");
    into = into.subspan(size);
  }
}

int DirectConnection::wait_for(int events) const {
  pollfd entry{.fd = socket_.get(), .events = static_cast<short>(events)};
  return ::poll(&entry, 1, kLongestWait.count() / 1000) > 0 ? entry.revents : 0;
}

int DirectConnection::wait_after(const Moved& moved) const {
  return wait_for(moved.state == Moved::State::kNeedsRead ? POLLIN : POLLOUT);
}

// Silence is judged right after a try, so time spent in the interrupt's check cannot fail it.
void DirectConnection::keep_time(const Moved& moved) {
  const uint64_t wire_bytes = tls_ ? tls_->wire_bytes() : wire_bytes_ + moved.bytes;
  if (std::exchange(wire_bytes_, wire_bytes) != wire_bytes || moved.is_done()) {
    moved_at_ = Clock::now();
  } else if (since(moved_at_) >= silence_) {
    throw Setback(kSilent, fmt::format("nothing came for {:.1f} s", seconds_of(since(moved_at_))));
  }
  check_now_and_then();
}

void DirectConnection::check_now_and_then() {
  if (since(checked_at_) < kLongestUnchecked) return;
  check_interrupt();
  checked_at_ = Clock::now();
}

std::string DirectConnection::problem_of(const Moved& moved) const {
  if (moved.state == Moved::State::kEnded) return "it closed the connection";
  return moved.error == 0 && tls_ ? tls_->problem() : message_of(moved.error);
}

}  // namespace headrace
