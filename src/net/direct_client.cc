#include "net/direct_client.h"

#include <algorithm>
#include <list>

#include "base/error.h"
#include "base/exit_gate.h"
#include "base/text.h"
#include "net/response_reader.h"

namespace headrace {
namespace {

// Thread-safe. Connections are closed outside the lock.
class ConnectionPool {
 public:
  explicit ConnectionPool(size_t most) : most_(most) {}

  // The one used last, so that those not needed grow old. Null if there is none.
  std::unique_ptr<DirectConnection> take(const std::string& origin) {
    for (;;) {
      std::list<Idle> dropped;
      std::list<Idle> taken;
      {
        const std::lock_guard lock(mutex_);
        trim(dropped);
        const auto found = std::ranges::find(idle_, origin, &Idle::origin);
        if (found == idle_.end()) return nullptr;
        taken.splice(taken.end(), idle_, found);
      }
      if (taken.front().connection->is_quiet()) return std::move(taken.front().connection);
    }
  }

  void give_back(std::string origin, std::unique_ptr<DirectConnection> connection) {
    std::list<Idle> dropped;
    const std::lock_guard lock(mutex_);
    idle_.push_front({std::move(origin), std::move(connection), Clock::now()});
    trim(dropped);
  }

 private:
  // Well short of the server's limit, so that a request does not cross its closing.
  static constexpr std::chrono::seconds kLongestIdle{30};

  struct Idle {
    std::string origin;
    std::unique_ptr<DirectConnection> connection;
    Clock::time_point at;
  };

  void trim(std::list<Idle>& dropped) {
    while (!idle_.empty() && (idle_.size() > most_ || since(idle_.back().at) > kLongestIdle)) {
      dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
    }
  }

  size_t most_;
  std::mutex mutex_;
  std::list<Idle> idle_;  // The newest first.
};

std::string head_of(const Url& server, const Request& request) {
  std::string head;
  head.reserve(512);
  const auto add_line = [&](std::string_view what, const auto&... pieces) {
    const size_t start = head.size();
    (head.append(pieces), ...);
    if (has_line_break(std::string_view(head).substr(start))) {
      throw Error(Code::kInvalid, "{}: the request's {} would hold a line break",
                  printable(server.origin()), quote(what));
    }
    head += "\r\n";
  };
  add_line("first line", request.method, " ", request.url.empty() ? "/" : request.url, " HTTP/1.1");
  if (!request.headers.contains("host")) add_line("host", "host: ", server.authority());
  for (const auto& [name, value] : request.headers) {
    // How the body is framed and sent is decided here.
    if (name == "content-length" || name == "transfer-encoding" || name == "expect") continue;
    add_line(name, name, ": ", value);
  }
  if (!request.body.empty() || request.method == "PUT" || request.method == "POST") {
    add_line("length", "content-length: ", std::to_string(request.body.size()));
  }
  head += "\r\n";
  return head;
}

Response failure_of(const Setback& setback, const std::string& origin) {
  const auto failed = [&](Response::Failure failure, std::string_view what) {
    return Response{.failure = failure,
                    .problem = fmt::format("the server {} {}: {}", origin, what, setback.what())};
  };
  switch (setback.kind()) {
    case Setback::Kind::kUnreachable:
      return failed(Response::Failure::kUnreachable, "cannot be reached");
    case Setback::Kind::kRefused:
      return failed(Response::Failure::kRefused, "cannot be used");
    case Setback::Kind::kSilent:
      return failed(Response::Failure::kBroken, "does not answer");
    default:
      return failed(Response::Failure::kBroken, "broke off the connection");
  }
}

}  // namespace

struct DirectClient::Parts {
  explicit Parts(DirectOptions given)
      : options(std::move(given)), pool(options.most_idle_connections) {}

  // Made at the first use, since reading the system's authorities is slow.
  const TlsContext* tls_context() {
    const std::lock_guard lock(tls_mutex);
    try {
      if (!tls) tls = std::make_unique<TlsContext>(TlsContext::for_client(options.ca_file));
    } catch (const Error& error) {
      throw Setback(Setback::Kind::kRefused, error.what());
    }
    return tls.get();
  }

  // Takes `connection` if it can be used again.
  Response exchange(std::unique_ptr<DirectConnection>& connection, const std::string& origin,
                    std::string_view head, const Request& request, Duration silence) {
    const bool is_sent = connection->send(head, request.body, silence);
    ResponseReader reader(*connection, request, options.most_body_bytes);
    Response response = reader.read();
    if (is_sent && reader.is_reusable()) pool.give_back(origin, std::move(connection));
    return response;
  }

  DirectOptions options;
  std::mutex tls_mutex;
  std::unique_ptr<TlsContext> tls;
  ConnectionPool pool;
};

DirectClient::DirectClient(DirectOptions options)
    : parts_(std::make_unique<Parts>(std::move(options))) {}

DirectClient::~DirectClient() {
  if (!parts_->tls) return;
  try {
    const ExitGate gate;
    parts_.reset();
  } catch (const Error&) {
    std::ignore = parts_.release();  // OpenSSL may be gone already.
  }
}

Response DirectClient::send(const Url& server, const Request& request, Duration silence) {
  const std::string head = head_of(server, request);
  const std::string origin = server.origin();
  const bool is_tls = server.scheme == "https";
  std::optional<ExitGate> gate;
  if (is_tls) gate.emplace();

  std::optional<Response> cut;
  if (std::unique_ptr<DirectConnection> kept = parts_->pool.take(origin)) {
    try {
      return parts_->exchange(kept, origin, head, request, silence);
    } catch (const Setback& setback) {
      if (setback.kind() != Setback::Kind::kCut || kept->has_heard()) {
        return failure_of(setback, origin);
      }
      cut = failure_of(setback, origin);
    }
  }
  try {
    auto fresh = std::make_unique<DirectConnection>(
        server, is_tls ? parts_->tls_context() : nullptr, parts_->options.connect_timeout);
    return parts_->exchange(fresh, origin, head, request, silence);
  } catch (const Setback& setback) {
    // The server may have acted on the first try, which kUnreachable would deny.
    if (cut && setback.kind() == Setback::Kind::kUnreachable) return *cut;
    return failure_of(setback, origin);
  }
}

}  // namespace headrace
