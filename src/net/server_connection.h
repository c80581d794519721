// One client of the server. It has one request at a time, so pipelined ones are answered in order.
#pragma once

#include "net/reply_writer.h"
#include "net/server_lane.h"

namespace headrace {

// For its lane's thread alone.
class ServerConnection : public std::enable_shared_from_this<ServerConnection> {
 public:
  ServerConnection(ServerLane& lane, Accepted accepted);

  // `place` is among the lane's busy ones.
  void start(ServerLane::Place place);
  // It leaves the lane, which may destroy it.
  void close();

  // An idle one closes and returns its seat, unless it finds that a request has just come.
  Seat make_way();
  Clock::time_point waiting_since() const { return waiting_since_; }

  bool is_late(Clock::time_point now);
  void expire();

 private:
  enum class Phase : std::uint8_t {
    kNew,  // No byte has come.
    kHandshake,
    kBetween,  // Idle after an answer.
    kHead,
    kQueued,    // For room in the budget of bodies.
    kContinue,  // Writing "100 Continue".
    kBody,
    kHandling,
    kStreaming,  // Reading some of the body, for a handler that has asked.
    kReply,
    kProducing,  // Waiting for a piece of the answer.
    kLingering,  // Dropping input, since closing with some unread would destroy the last answer.
    kClosed,
  };

  void enter(Phase phase);
  std::optional<Duration> patience() const;
  void set_idle(bool is_idle);
  EventLoop::Task resumption();
  void advance();

  // Each says whether there is more to do at once. If not, something will call `advance` again.
  bool step();
  bool greet();
  bool shake_hands();
  bool read_head();
  bool claim_room();
  bool read_body();
  bool receive();
  bool stream();
  bool write();
  bool finish_reply(bool keeps_alive);
  bool linger();
  bool proceed_after(const Moved& moved);

  void begin_requests();
  void dispatch();
  ReadBody body_reader();
  void hand_over(Received received);
  void ask_for_piece();
  void begin_reply(Reply reply);
  void refuse(Reply reply);
  bool has_unread_input() const;

  ServerLane& lane_;
  ServerState& server_;
  ServerLane::Place place_;
  Accepted accepted_;
  int socket_;
  std::optional<Watch> watch_;
  std::optional<TlsSession> tls_;
  RequestReader reader_;
  std::unique_ptr<BodyBudget::Claim> claim_;
  std::optional<ReplyWriter> writer_;
  std::function<void(Received)> taker_;
  std::optional<Reply> early_reply_;  // It came while "100 Continue" was being written.

  Phase phase_ = Phase::kNew;
  Clock::time_point waiting_since_ = Clock::now();
  uint64_t answered_ = 0;    // Requests.
  uint64_t turn_bytes_ = 0;  // The work done since it last let others run.
  int unsent_bytes_ = 0;     // In the kernel, at the last sweep.
  bool is_idle_ = false;
  bool is_refused_ = false;
  bool owes_continue_ = false;
  bool awaits_readable_ = false;
  bool awaits_writable_ = false;
};

}  // namespace headrace
