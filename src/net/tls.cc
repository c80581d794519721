#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace headrace {
namespace {

// The thread's queue of errors is left empty, since the host may use OpenSSL too.
unsigned long take_failure() {
  const unsigned long failure = ERR_peek_error();
  ERR_clear_error();
  return failure;
}

std::string reason_for(unsigned long failure) {
  const char* reason = ERR_reason_error_string(failure);
  return reason == nullptr ? "no reason is given" : reason;
}

void check_readable(const std::string& file, std::string_view what) {
  if (::access(file.c_str(), R_OK) == 0) return;
  throw Error(Code::kIo, "{}: cannot read the {}: {}", file, what,
              std::generic_category().message(errno));
}

}  // namespace

TlsContext::TlsContext(const SSL_METHOD* method) : context_(SSL_CTX_new(method), SSL_CTX_free) {
  if (!context_) throw Error(Code::kIo, "cannot set up TLS: {}", reason_for(take_failure()));
  if (SSL_CTX_get_min_proto_version(get()) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  }
  SSL_CTX_set_options(get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                              SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Connections are kept instead of resumed.
  SSL_CTX_set_session_cache_mode(get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(get(), 0);
  SSL_CTX_set_read_ahead(get(), 1);
}

TlsContext TlsContext::for_server(const std::string& certificate_file,
                                  const std::string& key_file) {
  if (certificate_file.empty() || key_file.empty()) {
    throw Error(Code::kUsage, "TLS needs both a certificate and its key, and the {} is not given",
                key_file.empty() ? "key" : "certificate");
  }
  check_readable(certificate_file, "certificate");
  check_readable(key_file, "key");
  TlsContext context(TLS_server_method());
  // OpenSSL would otherwise ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return -1; });
  // The key goes first, so that a mismatch is found by the last check alone.
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_file.c_str(), SSL_FILETYPE_PEM) != 1) {
    throw Error(Code::kUsage, "{}: this is not a PEM private key without a passphrase ({})",
                key_file, reason_for(take_failure()));
  }
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_file.c_str()) != 1) {
    throw Error(Code::kUsage, "{}: this is not a usable PEM certificate ({})", certificate_file,
                reason_for(take_failure()));
  }
  if (SSL_CTX_check_private_key(context.get()) != 1) {
    ERR_clear_error();
    throw Error(Code::kUsage, "{}: this is not the key of the certificate {}", key_file,
                certificate_file);
  }
  return context;
}

TlsContext TlsContext::for_client(const std::string& ca_file) {
  TlsContext context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // As in libcurl, the file may hold the server's own certificate or an intermediate one.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_default_read_buffer_len(context.get(), 4 * kTlsRecordBytes + kKiB);
  if (ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
    return context;
  }
  check_readable(ca_file, "trusted certificates");
  if (SSL_CTX_load_verify_file(context.get(), ca_file.c_str()) != 1) {
    throw Error(Code::kUsage, "{}: this holds no PEM certificates ({})", ca_file,
                reason_for(take_failure()));
  }
  return context;
}

// OpenSSL's own sockets use write(), which raises SIGPIPE.
const BIO_METHOD* TlsSession::socket_method() {
  static const BIO_METHOD* const shared = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "headrace socket");
    if (method == nullptr) throw std::bad_alloc();
    BIO_meth_set_read(method, [](BIO* wire, char* bytes, int size) {
      auto* self = static_cast<TlsSession*>(BIO_get_data(wire));
      return self->report(
          wire, receive_from(self->socket_, {bytes, static_cast<size_t>(size)}, MSG_DONTWAIT));
    });
    BIO_meth_set_write(method, [](BIO* wire, const char* bytes, int size) {
      auto* self = static_cast<TlsSession*>(BIO_get_data(wire));
      return self->report(wire, send_to(self->socket_, {bytes, static_cast<size_t>(size)}, {},
                                        MSG_DONTWAIT | (self->has_more_ ? MSG_MORE : 0)));
    });
    BIO_meth_set_ctrl(
        method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  return shared;
}

TlsSession::TlsSession(const TlsContext& context, int socket)
    : ssl_(SSL_new(context.get()), SSL_free), socket_(socket) {
  BIO* const wire = ssl_ ? BIO_new(socket_method()) : nullptr;
  if (wire == nullptr) throw std::bad_alloc();
  BIO_set_data(wire, this);
  BIO_set_init(wire, 1);
  SSL_set_bio(ssl_.get(), wire, wire);
  SSL_set_accept_state(ssl_.get());
}

TlsSession::TlsSession(const TlsContext& context, int socket, const std::string& host)
    : TlsSession(context, socket) {
  SSL_set_connect_state(ssl_.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) == 1) return;
  SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  if (host.empty() || SSL_set1_host(ssl_.get(), host.c_str()) != 1 ||
      SSL_set_tlsext_host_name(ssl_.get(), host.c_str()) != 1) {
    ERR_clear_error();
    throw Error(Code::kUsage, "no certificate can be for this name");
  }
}

int TlsSession::report(BIO* wire, const Moved& moved) {
  last_on_wire_ = moved;
  wire_bytes_ += moved.bytes;
  BIO_clear_retry_flags(wire);
  if (moved.state == Moved::State::kNeedsRead) BIO_set_retry_read(wire);
  if (moved.state == Moved::State::kNeedsWrite) BIO_set_retry_write(wire);
  return moved.is_done() ? static_cast<int>(moved.bytes) : -1;
}

Moved TlsSession::outcome(int result, size_t bytes) {
  using enum Moved::State;
  if (result == 1) return {.bytes = bytes};
  const int kind = SSL_get_error(ssl_.get(), result);
  if (kind == SSL_ERROR_WANT_READ) return {.state = kNeedsRead};
  if (kind == SSL_ERROR_WANT_WRITE) return {.state = kNeedsWrite};
  failure_ = take_failure();
  if (kind == SSL_ERROR_ZERO_RETURN) return {.state = kEnded};
  // An end that TLS has not announced may be an attacker's.
  if (last_on_wire_.state == kEnded) return {.state = kFailed, .error = ECONNRESET};
  return {.state = kFailed, .error = last_on_wire_.error};
}

Moved TlsSession::shake_hands() {
  ERR_clear_error();
  return outcome(SSL_do_handshake(ssl_.get()), 0);
}

Moved TlsSession::read(std::span<char> into) {
  ERR_clear_error();
  size_t bytes = 0;
  const int result = SSL_read_ex(ssl_.get(), into.data(), into.size(), &bytes);
  return outcome(result, bytes);
}

Moved TlsSession::peek() {
  ERR_clear_error();
  char next = 0;
  size_t bytes = 0;
  return outcome(SSL_peek_ex(ssl_.get(), &next, 1, &bytes), 0);
}

Moved TlsSession::write(std::string_view bytes) {
  ERR_clear_error();
  size_t written = 0;
  has_more_ = bytes.size() > kTlsRecordBytes;
  const int result =
      SSL_write_ex(ssl_.get(), bytes.data(), std::min(bytes.size(), kTlsRecordBytes), &written);
  has_more_ = false;
  return outcome(result, written);
}

void TlsSession::say_goodbye() {
  SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

bool TlsSession::has_input() const { return SSL_has_pending(ssl_.get()) == 1; }

std::string TlsSession::problem() const {
  if (const long verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
    return fmt::format("its certificate is not accepted: {}",
                       X509_verify_cert_error_string(verdict));
  }
  const int reason = ERR_GET_REASON(failure_);
  if (SSL_is_init_finished(ssl_.get()) == 0 &&
      (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG)) {
    return "it does not speak TLS, so its address should start with http://";
  }
  return fmt::format("TLS failed: {}", reason_for(failure_));
}

}  // namespace headrace
