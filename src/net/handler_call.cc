#include "net/handler_call.h"

#include <atomic>

#include "net/reply_writer.h"

namespace headrace {
namespace {

class Ticket;

// The call that this thread is in.
struct Call {
  const Ticket* ticket = nullptr;
  std::optional<Reply>* reply = nullptr;
};
thread_local Call current;

// Shared by the copies of a Respond.
class Ticket {
 public:
  Ticket(std::unique_ptr<BodyBudget::Claim> claim, std::shared_ptr<EventLoop> loop, Respond deliver)
      : claim_(std::move(claim)), loop_(std::move(loop)), deliver_(std::move(deliver)) {}
  ~Ticket() {
    if (!is_used_) answer(plain_reply(500, "the request was dropped without an answer"));
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;

  void answer(Reply reply) {
    if (is_used_.exchange(true)) return;
    claim_.reset();
    if (current.ticket == this) {
      *current.reply = std::move(reply);
      return;
    }
    loop_->post([deliver = std::move(deliver_), reply = std::move(reply)]() mutable {
      deliver(std::move(reply));
    });
  }

 private:
  std::unique_ptr<BodyBudget::Claim> claim_;
  std::shared_ptr<EventLoop> loop_;
  Respond deliver_;
  std::atomic<bool> is_used_{false};
};

}  // namespace

std::optional<Reply> call_handler(const HttpServer::Handler& handler, Incoming request,
                                  std::unique_ptr<BodyBudget::Claim> claim,
                                  std::shared_ptr<EventLoop> loop, Respond deliver) {
  const auto ticket =
      std::make_shared<Ticket>(std::move(claim), std::move(loop), std::move(deliver));
  std::optional<Reply> reply;
  current = {.ticket = ticket.get(), .reply = &reply};
  try {
    handler(std::move(request), [ticket](Reply given) { ticket->answer(std::move(given)); });
  } catch (...) {
    // The exception's words may hold what this client is not meant to see.
    ticket->answer(plain_reply(500, "the server failed to handle the request"));
  }
  current = {};
  return reply;
}

}  // namespace headrace
