// Turns the bytes of one connection into requests, within the server's limits. It does no I/O.
#pragma once

#include "net/http_server.h"
#include "net/leaf_request.h"
#include "net/message_parser.h"

namespace headrace {

// What a request demands of the form of its answer.
struct Manner {
  bool is_head = false;
  bool is_http_1_0 = false;
  bool keeps_alive = false;
};

// Call `read_head` until it is true, then `read_body` until it is true, then `take`, and `add`
// bytes after each false. After a Refusal it is of no more use.
class RequestReader {
 public:
  explicit RequestReader(const ServerOptions& options);

  // How many bytes it is worth reading.
  uint64_t wanted() const;
  void add(std::string_view bytes);
  bool has_input() const { return !input_.empty(); }

  bool read_head();
  bool read_body();
  Incoming take();

  // For a body that `streams`, `take` comes straight after the head, and these two follow until
  // `has_body` is false. One moves bytes that have been added, and returns how many. The other says
  // that the caller has read `bytes` for itself, which it may if the body is `plain_bytes` long.
  size_t stream_to(std::span<char> out);
  void skip(uint64_t bytes) { length_ -= bytes; }
  uint64_t plain_bytes() const { return has_input() ? 0 : length_; }

  // These are of the last head.
  const Manner& manner() const { return manner_; }
  bool expects_continue() const { return expects_continue_; }
  bool is_leaf() const { return request_.headers.contains(kLeafHeader); }
  bool has_body() const { return is_chunked_ || length_ > 0; }
  bool streams() const { return streams_; }
  // The body is no longer than this.
  uint64_t body_bound() const { return is_chunked_ ? most_body_bytes_ : length_; }

 private:
  void keep(std::string_view rest);
  void check_body_size(uint64_t bytes) const;

  MessageParser parser_;
  uint64_t most_body_bytes_;
  bool may_stream_;
  std::string input_;
  Incoming request_;
  Manner manner_;
  uint64_t length_ = 0;
  bool is_chunked_ = false;
  bool expects_continue_ = false;
  bool streams_ = false;
};

}  // namespace headrace
