#include "proxy/relay.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <utility>

#include "proxy/head.h"

namespace headrace::proxy {
namespace {

constexpr std::string_view kSlowDown =
    R"(<?xml version="1.0" encoding="UTF-8"?><Error><Code>SlowDown</Code>)"
    "<Message>Please reduce your request rate.</Message></Error>";

// Python's time.monotonic().
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A body on its way.
struct Flow {
  Socket& from;
  Socket* to;  // None drops it.
  std::atomic<uint64_t>& total;
  uint64_t& bytes;
};

// One request and its answer. Counted while it lives, and logged at its end.
class Exchange {
 public:
  Exchange(Proxy& proxy, Socket& client) : proxy_(proxy), client_(client), request_(client) {
    ++proxy_.requests;
    const uint64_t running = ++proxy_.running;
    for (uint64_t most = proxy_.most_running; most < running;)
      if (proxy_.most_running.compare_exchange_weak(most, running)) break;
    fate_ = proxy_.faults.draw(running, request_.target);
  }
  ~Exchange() {
    if (proxy_.log >= 0) log();
    --proxy_.running;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  // Whether the client's connection can take another.
  bool run(std::unique_ptr<Socket>& server, bool is_first) {
    client_.hold(fate_.rtt_seconds * (is_first ? 2 : 1));
    if (is(Fault::kOutage) || is(Fault::kCutBefore)) throw Broken("cut");
    if (is(Fault::kSlowDown) || is(Fault::kOverLimit)) return refuse();
    if (is(Fault::kStuckBefore)) client_.hold(fate_.stuck_seconds);
    // Input on an idle connection is the server closing it.
    if (!server || server->has_input())
      server = std::make_unique<Socket>(connect_to(proxy_.upstream_port));

    std::optional<Head> answer = send_request(*server);
    const bool left_body = answer.has_value();
    while (!answer) answer = next_answer(*server);
    if (is(Fault::kCutAfter)) throw Broken("cut");
    return send_answer(*answer, *server) && !left_body && !request_.closes;
  }

 private:
  bool is(Fault fault) const { return fate_.fault == fault; }

  bool refuse() {
    const bool closes = request_.expects_continue || request_.closes;
    if (!request_.expects_continue)
      pass_body(request_, {client_, nullptr, proxy_.bytes_up, bytes_up_});
    status_ = 503;
    client_.write(fmt::format(
        "HTTP/1.1 503 Slow Down\r\nContent-Type: application/xml\r\nContent-Length: {}\r\n{}\r\n{}",
        kSlowDown.size(), closes ? "Connection: close\r\n" : "",
        request_.method == "HEAD" ? "" : kSlowDown));
    client_.flush();
    return !closes;
  }

  // None for an interim one, which it passes on.
  std::optional<Head> next_answer(Socket& server) {
    Head answer(server);
    if (answer.status >= 200) return answer;
    client_.write(answer.text);
    client_.flush();
    return std::nullopt;
  }

  // Returns the answer, if the server gives it without asking for the body.
  std::optional<Head> send_request(Socket& server) {
    server.tolerate_closing(true);
    server.write(request_.text);
    if (request_.expects_continue && request_.has_body()) {
      server.flush();
      if (server.speaks_before(client_))
        if (std::optional<Head> answer = next_answer(server)) return answer;
    }
    pass_body(request_, {client_, &server, proxy_.bytes_up, bytes_up_});
    server.flush();
    return std::nullopt;
  }

  bool send_answer(const Head& answer, Socket& server) {
    const Flow flow{server, &client_, proxy_.bytes_down, bytes_down_};
    const bool may_have_body =
        request_.method != "HEAD" && answer.status != 204 && answer.status != 304;
    if (!may_have_body || !answer.has_body()) strike(client_);
    status_ = answer.status;
    client_.write(answer.text);
    if (may_have_body && !answer.is_chunked && !answer.length) {
      pass_until_closed(flow);
      return false;
    }
    if (may_have_body) pass_body(answer, flow);
    client_.flush();
    return !answer.closes;
  }

  void pass_until_closed(const Flow& flow) try { pass(flow, UINT64_MAX); } catch (const Broken&) {
    client_.flush();
  }

  void pass_body(const Head& head, const Flow& flow) {
    if (!head.is_chunked) {
      pass_piece(flow, head.length.value_or(0));
      return;
    }
    while (const uint64_t size = leading_number(pass_line(flow), 16)) {
      pass_piece(flow, size);
      pass_line(flow);
    }
    for (std::string trailer; trailer != "\r\n";) trailer = pass_line(flow);
  }

  static std::string pass_line(const Flow& flow) {
    std::string line = flow.from.read_through("\r\n");
    if (flow.to != nullptr) flow.to->write(line);
    return line;
  }

  // A whole body, or a chunk. Faults strike in the middle of an exchange's first.
  void pass_piece(const Flow& flow, uint64_t size) {
    if (size == 0) return;
    if (is(Fault::kNone) && status_ < 300 && proxy_.faults.take_flip(request_.target))
      fate_.fault = Fault::kFlip;
    if (!has_struck_ && (is(Fault::kFlip) || is(Fault::kStuckInBody) || is(Fault::kCutInBody))) {
      pass(flow, size / 2);
      size -= size / 2;
      strike(*flow.to);
      if (is(Fault::kFlip)) {
        flow.to->write(std::string(1, static_cast<char>(~flow.from.read_some(1)[0])));
        count(flow, 1);
        --size;
      }
    }
    pass(flow, size);
  }

  void strike(Socket& to) {
    if (std::exchange(has_struck_, true)) return;
    to.flush();
    if (is(Fault::kCutInBody)) throw Broken("cut");
    if (is(Fault::kStuckInBody)) client_.hold(fate_.stuck_seconds);
  }

  void pass(const Flow& flow, uint64_t size) {
    while (size > 0) {
      if (proxy_.faults.is_out()) {
        fate_.fault = Fault::kOutage;
        throw Broken("cut");
      }
      const uint64_t moved =
          flow.to != nullptr ? flow.from.pass_to(*flow.to, size) : flow.from.read_some(size).size();
      count(flow, moved);
      size -= moved;
    }
  }

  static void count(const Flow& flow, uint64_t bytes) {
    flow.total += bytes;
    flow.bytes += bytes;
  }

  void log() const {
    const std::string line =
        fmt::format("{}\t{}\t{}\t{}\t{}\t{}\t{:.6f}\t{:.6f}\t{}\n", request_.method,
                    request_.target, request_.range, status_, bytes_down_, bytes_up_, start_,
                    now() - start_, name_of(fate_.fault));
    if (::write(proxy_.log, line.data(), line.size()) < 0) std::perror("log");
  }

  Proxy& proxy_;
  Socket& client_;
  Head request_;
  double start_ = now();
  Fate fate_;
  bool has_struck_ = false;
  int status_ = 0;
  uint64_t bytes_down_ = 0;
  uint64_t bytes_up_ = 0;
};

}  // namespace

void relay(Proxy& proxy, int client) {
  ++proxy.connections;
  Socket socket(client);
  std::unique_ptr<Socket> server;
  try {
    for (bool is_first = true; Exchange(proxy, socket).run(server, is_first);) is_first = false;
  } catch (const Broken&) {
    socket.abort();
  }
}

}  // namespace headrace::proxy
