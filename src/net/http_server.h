// The one HTTP server, for every protocol that a node speaks. A few threads wait on all the
// connections, so an idle or slow client costs a few kilobytes and no thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/interrupt.h"
#include "net/http.h"

namespace headrace {

// The next bytes of a request's body.
struct Received {
  enum class State : std::uint8_t { kMore, kLast, kCut };

  State state = State::kCut;
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // Of the bytes.
};

// Any thread may call it, and again once it has had kMore. `take` must not wait. It is called once,
// unless the server has gone. The first call sends any "100 Continue".
using ReadBody = std::function<void(std::function<void(Received)> take)>;

struct Incoming {
  std::string method;
  std::string target;  // As it was sent: the encoded path, and any query.
  Headers headers;
  std::string body;
  bool is_from_loopback = false;
  // In place of `body`, from a server that `streams_bodies`, unless the body is small. An answer
  // that comes before the body's end closes the connection.
  ReadBody read_body;

  // Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

// Bytes of an open file, which go out by sendfile where there is no TLS.
struct FileRange {
  int descriptor = -1;
  Interval range;
  std::shared_ptr<const void> owner;  // Dropped once they are sent, or the client has gone.
};

// The next bytes of an answer: those in memory, which the file's owner keeps, then the file's.
struct ReplyPiece {
  std::string_view bytes;
  FileRange file;

  uint64_t size() const { return bytes.size() + file.range.size(); }
};

// Called when all before has been sent. It must not wait, and any thread may `give`. An empty piece
// breaks the connection, so that the client cannot take what it has for the whole.
using WriteBody = std::function<void(std::function<void(ReplyPiece)> give)>;

struct Reply {
  int status = 200;
  // The server adds the date and the length; only an empty answer to HEAD may state its own length.
  // "Connection: close" is obeyed. A line break in one makes the answer a 500.
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
  FileRange file;  // Follows `body`.
  // So many more follow, from `write_rest`.
  uint64_t rest_bytes = 0;
  WriteBody write_rest;
};

// Any thread may call it, once, even after the server has gone. Dropping it uncalled answers 500.
using Respond = std::function<void(Reply)>;

struct ServerOptions {
  std::string listen;  // See `parse_listen_address`.
  // PEM files. With them it speaks only TLS.
  std::string certificate_file;
  std::string key_file;
  unsigned threads = 0;  // 0: by the cores.

  // Past it, the connection idle for longest makes way; if none is idle, the new one gets 503.
  size_t most_connections = 8192;
  size_t most_header_bytes = 32 * kKiB;  // 431
  uint64_t most_body_bytes = 4 * kMiB;   // 413
  // Read and not yet answered. Others wait, and get 503 after `stall`. A body within one
  // connection's share of it (4 KiB) is not counted, and never waits.
  uint64_t all_bodies_bytes = 32 * kMiB;
  // Then bodies have no limit, and wait for no room. Each read of one is given `stall`.
  bool streams_bodies = false;
  Duration idle = std::chrono::seconds(60);     // Between requests.
  Duration arrival = std::chrono::seconds(20);  // For a handshake, a whole header, a whole body.
  Duration stall = std::chrono::seconds(60);    // For a client to take some more of an answer.
};

struct ListenAddress {
  std::string host;  // Numeric; an IPv6 address has no brackets.
  uint16_t port = 0;
  bool is_loopback = false;
  bool is_wildcard = false;

  // "HOST:PORT"
  std::string text() const;
};

// "PORT" or ":PORT" on loopback, "HOST:PORT" or "[IPV6]:PORT". Port 0 takes a free one. Throws
// kUsage, naming `what`.
ListenAddress parse_listen_address(std::string_view what, const std::string& text);

// Thread-safe.
class HttpServer {
 public:
  // Called on the threads that serve all connections, so it must not wait. What it throws is a 500.
  using Handler = std::function<void(Incoming, Respond)>;

  struct Counters {
    uint64_t connections = 0;  // Open now.
    uint64_t requests = 0;
    uint64_t refused = 0;  // For passing a limit, or not being HTTP.
  };

  // Binds. Clients queue until `start`. Throws kUsage or kIo.
  explicit HttpServer(const ServerOptions& options);
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  const ListenAddress& address() const;  // With the port that it got.
  Counters counters() const;

  void start(Handler handler);
  // Takes no new requests, gives those under way `grace`, and closes all. The handler is not called
  // after it returns, and must not call it.
  void stop(Duration grace);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace headrace
