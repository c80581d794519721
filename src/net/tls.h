// TLS 1.2 and later, with OpenSSL directly on the socket: a connection has buffers only while a
// record is under way.
#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "net/socket.h"

namespace headrace {

inline constexpr size_t kTlsRecordBytes = 16 * kKiB;

// The first byte of a record, which tells TLS from HTTP.
inline constexpr char kTlsAlert = 0x15;
inline constexpr char kTlsHandshake = 0x16;

// Thread-safe.
class TlsContext {
 public:
  // These throw kIo for a file that cannot be read, and kUsage for one that is wrong.
  static TlsContext for_server(const std::string& certificate_file, const std::string& key_file);
  // Without a file, it trusts the system's authorities.
  static TlsContext for_client(const std::string& ca_file);

  SSL_CTX* get() const { return context_.get(); }

 private:
  explicit TlsContext(const SSL_METHOD* method);

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

// It never waits, raises no SIGPIPE, and does not own the socket.
class TlsSession {
 public:
  // A server's end.
  TlsSession(const TlsContext& context, int socket);
  // A client's. The certificate must be for `host`: a name, or an address with no brackets.
  TlsSession(const TlsContext& context, int socket, const std::string& host);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession() = default;

  Moved shake_hands();
  Moved read(std::span<char> into);
  // Whether a read would find a byte.
  Moved peek();
  // Sends at most a record. After a wait it must be given the same bytes, at any address.
  Moved write(std::string_view bytes);
  // Tells the peer that nothing was cut off, if the socket has room.
  void say_goodbye();

  // Whether it holds input that the socket no longer shows.
  bool has_input() const;
  // In both directions. It grows while a record trickles.
  uint64_t wire_bytes() const { return wire_bytes_; }
  // After kFailed with no errno value: what is wrong with the peer.
  std::string problem() const;

 private:
  static const BIO_METHOD* socket_method();
  int report(BIO* wire, const Moved& moved);
  Moved outcome(int result, size_t bytes);

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  int socket_;
  Moved last_on_wire_;
  uint64_t wire_bytes_ = 0;
  unsigned long failure_ = 0;
  bool has_more_ = false;  // Another record follows at once, and may share a packet.
};

}  // namespace headrace
