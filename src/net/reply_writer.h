// One reply on its way to a client.
#pragma once

#include "net/request_reader.h"
#include "net/tls.h"

namespace headrace {

// A line of plain text.
Reply plain_reply(int status, std::string_view why);

class ReplyWriter {
 public:
  // A reply that cannot be put on the wire as it is becomes a 500.
  ReplyWriter(Reply reply, const Manner& manner);
  // "100 Continue"
  ReplyWriter();

  bool keeps_alive() const { return keeps_alive_; }
  bool is_done() const { return has_sent_all() && rest_bytes_ == 0; }

  // It has sent what it has, and `ask` must bring more.
  bool needs_piece() const { return has_sent_all() && rest_bytes_ > 0; }
  void ask(std::function<void(ReplyPiece)> give);
  // False for one that is empty, or more than is left.
  bool add(ReplyPiece piece);

  // Each sends a bounded share, so that other connections get their turn. The socket must not
  // block. A file that ends early is kFailed.
  Moved send_some(int socket);
  Moved send_some(TlsSession& tls, std::span<char> scratch);

 private:
  std::string_view body() const { return body_.empty() ? lent_ : body_; }
  uint64_t text_bytes() const { return head_.size() + body().size(); }
  bool has_sent_all() const { return sent_ == text_bytes() + file_.range.size(); }
  void write_head(const Reply& reply, const Manner& manner);
  // What is left of the head, and of the body.
  std::pair<std::string_view, std::string_view> unsent_text() const;
  Interval unsent_file() const;

  std::string head_;
  std::string body_;
  std::string_view lent_;  // A piece's.
  FileRange file_;
  uint64_t rest_bytes_ = 0;
  WriteBody write_rest_;
  uint64_t sent_ = 0;
  bool keeps_alive_ = true;
};

}  // namespace headrace
