// One connection of the direct client. Its calls block, and call `check_interrupt` meanwhile.
#pragma once

#include <stdexcept>

#include "base/interrupt.h"
#include "net/http.h"
#include "net/tls.h"

namespace headrace {

// Why an attempt failed. The client makes a Response of it, so it never leaves this folder.
class Setback : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { kUnreachable, kRefused, kCut, kSilent };

  Setback(Kind kind, const std::string& detail) : std::runtime_error(detail), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// With TLS, the caller holds an ExitGate during every call but the destructor. After a Setback or
// an interrupt it is of no more use.
class DirectConnection {
 public:
  // `tls` is null for plain HTTP.
  DirectConnection(const Url& server, const TlsContext* tls, Duration timeout);
  ~DirectConnection();
  DirectConnection(const DirectConnection&) = delete;
  DirectConnection& operator=(const DirectConnection&) = delete;

  // Whether the server has neither closed it nor sent anything unasked.
  bool is_quiet() const;

  // Starts an exchange, which fails once no byte has moved for `silence`. It returns false if the
  // server answered or closed before it had taken all; `receive` then tells which.
  bool send(std::string_view head, std::string_view body, Duration silence);
  // At least a byte, or 0 at the end.
  size_t receive(std::span<char> into) { return receive(into, 0); }
  void receive_all(std::span<char> into);

  bool has_input() const { return tls_ && tls_->has_input(); }
  // In this exchange.
  bool has_heard() const { return has_heard_; }

 private:
  void connect(const Url& server, const std::string& host, Duration timeout);
  // An errno value, or 0.
  int finish_connecting(Clock::time_point start, Duration timeout);
  size_t receive(std::span<char> into, int flags);
  // Returns the events that came, if any did within a short while.
  int wait_for(int events) const;
  int wait_after(const Moved& moved) const;
  void keep_time(const Moved& moved);
  void check_now_and_then();
  std::string problem_of(const Moved& moved) const;

  Socket socket_;
  std::unique_ptr<TlsSession> tls_;
  Duration silence_{};
  Clock::time_point moved_at_;
  Clock::time_point checked_at_ = Clock::now();
  uint64_t wire_bytes_ = 0;
  bool has_heard_ = false;
};

}  // namespace headrace
