// Blocking TCP on 127.0.0.1, and nowhere else.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace headrace::proxy {

// The other end has gone, or does not speak HTTP.
struct Broken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int listen_on(uint16_t port);
// Throws Broken.
int connect_to(uint16_t port);

// Owns a connection. Reads and writes throw Broken. For one thread.
class Socket {
 public:
  explicit Socket(int descriptor);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  // Up to and including `end`.
  std::string read_through(std::string_view end);
  // From one byte to `most`, valid until the next read.
  std::string_view read_some(uint64_t most);

  // Held until `flush`, so that a head and a small body leave as one packet.
  void write(std::string_view bytes) { unsent_ += bytes; }
  void flush();
  // Moves from one byte to `most` without copying them, and returns how many.
  uint64_t pass_to(Socket& to, uint64_t most);

  // While set, what cannot be written is dropped: a server may answer and close in mid-upload.
  void tolerate_closing(bool tolerates) { tolerates_closing_ = tolerates; }
  // Closing then sends a reset.
  void abort() const;

  // Sleeps, but throws as soon as the other end hangs up.
  void hold(double seconds) const;
  // Bytes, or the end of them.
  bool has_input() const;
  // Waits until either has input.
  bool speaks_before(const Socket& other) const;

 private:
  void fill();

  int descriptor_;
  std::array<int, 2> pipe_{-1, -1};
  std::array<char, 4096> buffer_{};
  std::string_view unread_;
  std::string unsent_;
  bool tolerates_closing_ = false;
};

}  // namespace headrace::proxy
