// Sockets, and what the server and the direct client both do with them.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "base/integers.h"

namespace headrace {

// Owns a descriptor.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  ~Socket();
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }

  int get() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0; }
  // For options that only tune it, so a failure is ignored.
  void set(int level, int option, int value) const;

 private:
  int descriptor_;
};

// How one read or write ended.
struct Moved {
  enum class State : std::uint8_t {
    kDone,  // Some bytes have moved, though perhaps not all.
    kNeedsRead,
    kNeedsWrite,
    kEnded,  // The peer sends no more.
    kFailed,
  };

  State state = State::kDone;
  size_t bytes = 0;
  int error = 0;  // For kFailed, an errno value; 0 if the fault lies in TLS.

  bool is_done() const { return state == State::kDone; }
  bool must_wait() const { return state == State::kNeedsRead || state == State::kNeedsWrite; }
};

// `flags` are those of recv and send. Neither raises SIGPIPE, and EINTR counts as a wait.
Moved receive_from(int socket, std::span<char> into, int flags);
Moved send_to(int socket, std::string_view first, std::string_view second, int flags);

// Looks at the next byte without taking it or waiting for it.
Moved peek_at(int socket, char& byte);

}  // namespace headrace
