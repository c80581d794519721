#include "net/server_connection.h"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "net/handler_call.h"

namespace headrace {
namespace {

// A turn is about this much sending, or sixteen steps that move little.
constexpr uint64_t kTurnBytes = kMiB;
constexpr uint64_t kStepBytes = kTurnBytes / 16;
constexpr uint64_t kTlsCost = 4;

constexpr Duration kLingerTime = std::chrono::seconds(2);
// Encrypted bytes are copies, of which the kernel would queue megabytes for each slow client.
constexpr int kMostUnsentTlsBytes = 128 * kKiB;

}  // namespace

ServerConnection::ServerConnection(ServerLane& lane, Accepted accepted)
    : lane_(lane),
      server_(lane.server()),
      accepted_(std::move(accepted)),
      socket_(accepted_.socket.get()),
      watch_(std::in_place, *lane.loop(), socket_),
      reader_(server_.options) {
  accepted_.socket.set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (server_.tls) accepted_.socket.set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMostUnsentTlsBytes);
}

void ServerConnection::start(ServerLane::Place place) {
  place_ = place;
  if (accepted_.seat.get() == &server_.connections) {
    set_idle(true);
  } else if (!server_.tls) {
    begin_requests();
  }
  advance();
}

void ServerConnection::close() {
  if (phase_ == Phase::kClosed) return;
  enter(Phase::kClosed);
  hand_over({});
  writer_.reset();
  claim_.reset();
  tls_.reset();
  watch_.reset();
  accepted_.seat.reset();
  accepted_.socket = Socket();
  lane_.remove(place_);
}

Seat ServerConnection::make_way() {
  set_idle(false);
  if (has_unread_input()) return nullptr;
  Seat seat = std::move(accepted_.seat);
  if (tls_) tls_->say_goodbye();
  close();
  return seat;
}

void ServerConnection::enter(Phase phase) {
  phase_ = phase;
  waiting_since_ = Clock::now();
  set_idle(phase == Phase::kBetween);
}

void ServerConnection::set_idle(bool is_idle) {
  if (std::exchange(is_idle_, is_idle) == is_idle) return;
  if (is_idle) {
    lane_.mark_idle(place_);
  } else {
    lane_.mark_busy(place_);
  }
}

std::optional<Duration> ServerConnection::patience() const {
  switch (phase_) {
    case Phase::kNew:
    case Phase::kHandshake:
    case Phase::kHead:
    case Phase::kBody:
      return server_.options.arrival;
    case Phase::kBetween:
      return server_.options.idle;
    case Phase::kQueued:
    case Phase::kContinue:
    case Phase::kStreaming:
    case Phase::kReply:
      return server_.options.stall;
    case Phase::kLingering:
      return kLingerTime;
    default:
      return std::nullopt;
  }
}

bool ServerConnection::is_late(Clock::time_point now) {
  // A socket is writable only once much of its queue has gone, which a slow but steady client may
  // take longer than `stall` to bring about.
  if (int unsent = 0; phase_ == Phase::kReply && ::ioctl(socket_, SIOCOUTQ, &unsent) == 0 &&
                      std::exchange(unsent_bytes_, unsent) != unsent) {
    waiting_since_ = now;
  }
  const std::optional<Duration> limit = patience();
  return limit && std::chrono::duration_cast<Duration>(now - waiting_since_) >= *limit;
}

void ServerConnection::expire() {
  switch (phase_) {
    case Phase::kHead:
    case Phase::kBody:
      refuse(plain_reply(408, fmt::format("the {} did not arrive within {:g} s",
                                          phase_ == Phase::kHead ? "header" : "body",
                                          seconds_of(server_.options.arrival))));
      advance();
      break;
    case Phase::kStreaming:
      refuse(plain_reply(408, fmt::format("none of the body arrived for {:g} s",
                                          seconds_of(server_.options.stall))));
      advance();
      break;
    case Phase::kQueued:
      refuse(plain_reply(503, "the server has no room for this body now"));
      advance();
      break;
    case Phase::kNew:
    case Phase::kBetween:
      // An answer here could be taken for that of the client's next request.
      if (make_way() == nullptr) enter(phase_ == Phase::kNew ? Phase::kNew : Phase::kHead);
      break;
    case Phase::kContinue:
    case Phase::kReply: {
      // A reset frees what the kernel has queued.
      const ::linger reset{.l_onoff = 1, .l_linger = 0};
      ::setsockopt(socket_, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
      [[fallthrough]];
    }
    case Phase::kHandshake:
      if (!is_refused_) ++server_.refused;
      [[fallthrough]];
    default:
      close();
  }
}

EventLoop::Task ServerConnection::resumption() {
  return [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->advance();
  };
}

void ServerConnection::advance() {
  try {
    for (turn_bytes_ = 0; step(); turn_bytes_ += kStepBytes) {
      if (turn_bytes_ < kTurnBytes) continue;
      lane_.loop()->post(resumption());
      return;
    }
  } catch (const std::exception&) {
    close();
  }
}

bool ServerConnection::step() {
  try {
    switch (phase_) {
      case Phase::kNew:
        return greet();
      case Phase::kHandshake:
        return shake_hands();
      case Phase::kBetween:
        return receive();
      case Phase::kHead:
        return read_head();
      case Phase::kQueued:
        return claim_room();
      case Phase::kBody:
        return read_body();
      case Phase::kStreaming:
        return stream();
      case Phase::kContinue:
      case Phase::kReply:
        return write();
      case Phase::kLingering:
        return linger();
      default:
        return false;
    }
  } catch (const Refusal& refusal) {
    refuse(plain_reply(refusal.status(), refusal.what()));
    return true;
  }
}

bool ServerConnection::proceed_after(const Moved& moved) {
  turn_bytes_ += moved.bytes * (tls_ ? kTlsCost : 1);
  if (moved.is_done()) return true;
  if (!moved.must_wait()) {
    close();
    return false;
  }
  const bool is_read = moved.state == Moved::State::kNeedsRead;
  bool& awaits = is_read ? awaits_readable_ : awaits_writable_;
  if (std::exchange(awaits, true)) return false;
  EventLoop::Task task = [self = shared_from_this(), &awaits] {
    awaits = false;
    self->advance();
  };
  if (watch_ && is_read)
    watch_->when_readable(std::move(task));
  else if (watch_)
    watch_->when_writable(std::move(task));
  return false;
}

bool ServerConnection::greet() {
  char first = 0;
  if (!proceed_after(peek_at(socket_, first))) return false;
  if (!server_.tls) {
    if (first == kTlsHandshake) throw Refusal(400, "this port does not speak TLS; use http://");
    begin_requests();
  } else if (first == kTlsHandshake) {
    tls_.emplace(*server_.tls, socket_);
    enter(Phase::kHandshake);
  } else {
    Reply reply = plain_reply(426, "this port speaks only TLS; use https://");
    reply.headers.emplace_back("Upgrade", "TLS/1.2, HTTP/1.1");
    refuse(std::move(reply));
  }
  return true;
}

bool ServerConnection::shake_hands() {
  const Moved moved = tls_ ? tls_->shake_hands() : Moved{};
  if (moved.state == Moved::State::kFailed) ++server_.refused;
  if (!proceed_after(moved)) return false;
  begin_requests();
  return true;
}

void ServerConnection::begin_requests() {
  if (accepted_.seat.get() == &server_.connections) {
    enter(Phase::kBetween);
    return;
  }
  Reply reply = plain_reply(503, fmt::format("the server is busy with all of its {} connections",
                                             server_.options.most_connections));
  reply.headers.emplace_back("Retry-After", "1");
  refuse(std::move(reply));
}

bool ServerConnection::receive() {
  std::span<char> into = lane_.scratch();
  into = into.first(std::min<uint64_t>(into.size(), reader_.wanted()));
  const Moved moved = tls_ ? tls_->read(into) : receive_from(socket_, into, 0);
  if (phase_ == Phase::kBetween) {
    // Part of a TLS record starts a request too.
    if (moved.is_done() || (tls_ && moved.must_wait() && tls_->has_input())) enter(Phase::kHead);
  }
  if (!proceed_after(moved)) return false;
  reader_.add({into.data(), moved.bytes});
  return true;
}

bool ServerConnection::read_head() {
  if (!reader_.read_head()) return receive();
  // Even before an empty body: botocore takes the next answer wrongly if it is left out.
  owes_continue_ = reader_.expects_continue() && !reader_.has_input();
  if (reader_.streams() || (!reader_.has_body() && !owes_continue_)) {
    dispatch();
    return true;
  }
  enter(Phase::kQueued);
  // A few clients that announce large bodies and send them slowly must not hold up small ones.
  const ServerOptions& options = server_.options;
  if (options.streams_bodies ||
      reader_.body_bound() <= options.all_bodies_bytes / options.most_connections) {
    return true;
  }
  claim_ = std::make_unique<BodyBudget::Claim>(
      reader_.is_leaf() ? server_.leaf_budget : server_.budget, reader_.body_bound(),
      [loop = lane_.loop(), resume = resumption()] { loop->post(resume); });
  return true;
}

bool ServerConnection::claim_room() {
  if (claim_ && !claim_->is_granted()) return false;
  if (std::exchange(owes_continue_, false)) {
    writer_.emplace();
    enter(Phase::kContinue);
  } else {
    enter(Phase::kBody);
  }
  return true;
}

bool ServerConnection::read_body() {
  if (!reader_.read_body()) return receive();
  dispatch();
  return true;
}

void ServerConnection::dispatch() {
  Incoming request = reader_.take();
  request.is_from_loopback = accepted_.is_from_loopback;
  if (reader_.streams()) request.read_body = body_reader();
  if (claim_) claim_->shrink_to(request.body.size());
  server_.requests.fetch_add(1, std::memory_order_relaxed);
  phase_ = Phase::kHandling;
  const auto deliver = [weak = weak_from_this()](Reply late) {
    const auto self = weak.lock();
    if (!self) return;
    if (self->phase_ == Phase::kContinue) {
      self->early_reply_ = std::move(late);
    } else if (self->phase_ == Phase::kHandling || self->phase_ == Phase::kStreaming) {
      self->begin_reply(std::move(late));
      self->advance();
    }
  };
  std::optional<Reply> reply =
      call_handler(server_.handler, std::move(request), std::move(claim_), lane_.loop(), deliver);
  if (reply) begin_reply(std::move(*reply));
}

void ServerConnection::begin_reply(Reply reply) {
  Manner manner = reader_.manner();
  ++answered_;
  hand_over({});
  // The client may yet send the rest of its body, which then must be drained.
  if (reader_.streams() && reader_.has_body()) is_refused_ = true;
  if (is_refused_ || server_.is_stopping) manner.keeps_alive = false;
  writer_.emplace(std::move(reply), manner);
  enter(Phase::kReply);
}

void ServerConnection::refuse(Reply reply) {
  ++server_.refused;
  is_refused_ = true;
  reader_.take();
  claim_.reset();
  begin_reply(std::move(reply));
}

bool ServerConnection::write() {
  if (!writer_) return false;
  ReplyWriter& writer = *writer_;
  if (writer.needs_piece()) {
    ask_for_piece();
    return false;
  }
  const Moved moved = tls_ ? writer.send_some(*tls_, lane_.scratch()) : writer.send_some(socket_);
  if (writer.is_done()) {
    turn_bytes_ += moved.bytes;
    const bool keeps_alive = writer.keeps_alive();
    writer_.reset();
    return finish_reply(keeps_alive);
  }
  if (moved.bytes > 0) waiting_since_ = Clock::now();
  return proceed_after(moved);
}

bool ServerConnection::finish_reply(bool keeps_alive) {
  if (phase_ == Phase::kContinue) {
    enter(reader_.streams() ? Phase::kStreaming : Phase::kBody);
    if (auto early = std::exchange(early_reply_, std::nullopt)) begin_reply(std::move(*early));
    return true;
  }
  if (keeps_alive && !server_.is_stopping) {
    const bool has_next = reader_.has_input() || (tls_ && tls_->has_input());
    enter(has_next ? Phase::kHead : Phase::kBetween);
    // The client has yet to see the answer, so a read would find nothing.
    return has_next || proceed_after({.state = Moved::State::kNeedsRead});
  }
  if (tls_) tls_->say_goodbye();
  if (!is_refused_ && !has_unread_input()) {
    close();
    return false;
  }
  ::shutdown(socket_, SHUT_WR);
  enter(Phase::kLingering);
  return true;
}

bool ServerConnection::linger() { return proceed_after(receive_from(socket_, lane_.scratch(), 0)); }

bool ServerConnection::has_unread_input() const {
  char next = 0;
  return reader_.has_input() || peek_at(socket_, next).is_done();
}

}  // namespace headrace
