// Servers, raw sockets and certificates for tests on loopback.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "net/direct_client.h"
#include "net/http_server.h"
#include "net/socket.h"

namespace headrace::loopback {

// Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{20};

inline bool eventually(const std::function<bool()>& is_so) {
  for (const auto start = Clock::now(); !is_so();) {
    if (since(start) > kPatience) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

inline testing::AssertionResult has(std::string_view text, std::string_view words) {
  if (text.find(words) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no '" << words << "' in: " << text.substr(0, 500);
}

class TempFile {
 public:
  explicit TempFile(std::string_view bytes) : file_(::mkostemp(path_.data(), O_CLOEXEC)) {
    EXPECT_EQ(::write(file_.get(), bytes.data(), bytes.size()), bytes.size());
  }
  ~TempFile() { ::unlink(path_.c_str()); }
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;

  const std::string& path() const { return path_; }
  FileRange range(uint64_t begin, uint64_t end) const { return {file_.get(), {begin, end}}; }

 private:
  std::string path_ = testing::TempDir() + "headrace-net-XXXXXX";
  Socket file_;
};

// Self-signed.
class Certificate {
 public:
  explicit Certificate(const char* names = "IP:127.0.0.1,DNS:localhost", long valid_seconds = 3600)
      : key_(EVP_EC_gen("P-256"), EVP_PKEY_free),
        certificate_file_(sign(names, valid_seconds)),
        key_file_(pem_of([this](BIO* out) {
          PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
        })) {}

  const std::string& file() const { return certificate_file_.path(); }
  const std::string& key_file() const { return key_file_.path(); }
  ServerOptions served() const { return {.certificate_file = file(), .key_file = key_file()}; }

 private:
  static std::string pem_of(const std::function<void(BIO*)>& write) {
    const std::unique_ptr<BIO, int (*)(BIO*)> out(BIO_new(BIO_s_mem()), BIO_free);
    write(out.get());
    std::string text(BIO_ctrl_pending(out.get()), '\0');
    BIO_read(out.get(), text.data(), static_cast<int>(text.size()));
    return text;
  }

  std::string sign(const char* names, long valid_seconds) const {
    const std::unique_ptr<X509, void (*)(X509*)> made(X509_new(), X509_free);
    X509_set_version(made.get(), 2);
    X509_gmtime_adj(X509_getm_notBefore(made.get()), -3600);
    X509_gmtime_adj(X509_getm_notAfter(made.get()), valid_seconds);
    X509_set_pubkey(made.get(), key_.get());
    X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>("test"), -1, -1, 0);
    X509_set_issuer_name(made.get(), X509_get_subject_name(made.get()));
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names);
    X509_add_ext(made.get(), extension, -1);
    X509_EXTENSION_free(extension);
    X509_sign(made.get(), key_.get(), EVP_sha256());
    return pem_of([&made](BIO* out) { PEM_write_bio_X509(out, made.get()); });
  }

  std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key_;
  TempFile certificate_file_;
  TempFile key_file_;
};

inline void echo(const Incoming& request, const Respond& respond) {
  respond({.body = request.method + " " + request.target + " " + request.body});
}

// A running server.
class Served : public HttpServer {
 public:
  explicit Served(const ServerOptions& options = {}, Handler handler = echo)
      : HttpServer(completed(options)), is_tls_(!options.key_file.empty()) {
    start(std::move(handler));
  }

  uint16_t port() const { return address().port; }
  Url url() const {
    return {
        .scheme = is_tls_ ? "https" : "http", .host = "127.0.0.1", .port = std::to_string(port())};
  }

 private:
  static ServerOptions completed(ServerOptions options) {
    if (options.listen.empty()) options.listen = "0";
    if (options.threads == 0) options.threads = 2;
    return options;
  }

  bool is_tls_;
};

// Keeps the requests for "/hold" unanswered, and echoes the others.
class Holder {
 public:
  HttpServer::Handler handler() {
    return [this](const Incoming& request, Respond respond) {
      if (request.target == "/hold") {
        const std::lock_guard lock(mutex_);
        held_.push_back(std::move(respond));
      } else {
        echo(request, respond);
      }
    };
  }

  // Waits for one.
  Respond take() {
    Respond taken;
    EXPECT_TRUE(eventually([&] {
      const std::lock_guard lock(mutex_);
      if (held_.empty()) return false;
      taken = std::move(held_.back());
      held_.pop_back();
      return true;
    }));
    return taken;
  }

 private:
  std::mutex mutex_;
  std::vector<Respond> held_;
};

inline sockaddr_in address_of(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// One end of a connection.
class Wire {
 public:
  explicit Wire(Socket socket = Socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)))
      : socket_(std::move(socket)) {}
  explicit Wire(uint16_t port) : Wire() { EXPECT_TRUE(connect(port)); }

  const Socket& socket() const { return socket_; }

  bool connect(uint16_t port) const {
    const sockaddr_in address = address_of(port);
    return ::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
           0;
  }

  bool send(std::string_view bytes) const {
    return send_to(socket_.get(), bytes, {}, 0).bytes == bytes.size();
  }

  bool is_silent_for(std::chrono::milliseconds time) const {
    pollfd entry{.fd = socket_.get(), .events = POLLIN};
    return input_.empty() && ::poll(&entry, 1, static_cast<int>(time.count())) == 0;
  }

  // Fewer if it ends.
  std::string read(size_t size) {
    while (input_.size() < size && receive()) {
    }
    std::string bytes = input_.substr(0, size);
    input_.erase(0, size);
    return bytes;
  }
  std::string read_to_end() { return read(std::string::npos); }

  std::string read_head() {
    while (input_.find("\r\n\r\n") == std::string::npos) {
      if (!receive()) return "";
    }
    return read(input_.find("\r\n\r\n") + 4);
  }

  // "STATUS BODY"
  std::string read_answer() {
    std::string head = read_head();
    const size_t at = head.find("Content-Length: ");
    if (at == std::string::npos) return head;
    return head.substr(9, 4) + read(std::stoull(head.substr(at + 16)));
  }

  std::string get(const std::string& target) {
    send("GET " + target + " HTTP/1.1\r\n\r\n");
    return read_answer();
  }

 private:
  bool receive() {
    pollfd entry{.fd = socket_.get(), .events = POLLIN};
    if (::poll(&entry, 1, kPatience.count() * 1000) == 0) {
      ADD_FAILURE() << "nothing came";
      return false;
    }
    std::array<char, 16 * kKiB> buffer{};
    const Moved moved = receive_from(socket_.get(), buffer, 0);
    input_.append(buffer.data(), moved.bytes);
    return moved.is_done();
  }

  Socket socket_;
  std::string input_;
};

// Runs a script on each connection in turn, and then closes it.
class RawServer {
 public:
  explicit RawServer(std::function<void(Wire&)> script) {
    sockaddr_in address = address_of(0);
    socklen_t size = sizeof address;
    EXPECT_EQ(::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    ::listen(listener_.get(), 16);
    ::getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    port_ = ntohs(address.sin_port);
    thread_ = std::jthread([this, script = std::move(script)] {
      for (;;) {
        Wire wire(Socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
        if (!wire.socket().is_open()) return;
        ++accepted_;
        script(wire);
      }
    });
  }
  ~RawServer() { stop_listening(); }
  RawServer(const RawServer&) = delete;
  RawServer& operator=(const RawServer&) = delete;

  void stop_listening() const { ::shutdown(listener_.get(), SHUT_RDWR); }
  int accepted() const { return accepted_; }
  Url url(const std::string& scheme = "http") const {
    return {.scheme = scheme, .host = "127.0.0.1", .port = std::to_string(port_)};
  }

 private:
  Socket listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  uint16_t port_ = 0;
  std::atomic<int> accepted_{0};
  std::jthread thread_;
};

}  // namespace headrace::loopback
