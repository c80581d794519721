// Reads one answer for the direct client.
#pragma once

#include "net/direct_connection.h"
#include "net/message_parser.h"

namespace headrace {

class ResponseReader {
 public:
  ResponseReader(DirectConnection& connection, const Request& request, uint64_t most_body_bytes);

  // Once. Throws Setback.
  Response read();
  // Afterwards: whether the connection can take another request.
  bool is_reusable() const { return is_reusable_; }

 private:
  MessageHead read_head();
  void read_sized(uint64_t length);
  void read_chunks();
  void read_to_end();
  // Adds to `unread_`, unless the connection has ended.
  bool receive(size_t most_bytes);
  void take(std::string_view bytes);
  void check_body_size(uint64_t bytes) const;
  bool is_overlong() const { return response_.received > into_.size(); }

  DirectConnection& connection_;
  const Request& request_;
  uint64_t most_body_bytes_;
  MessageParser parser_;
  std::string buffer_;
  std::string_view unread_;  // In `buffer_`.
  std::span<char> into_;     // Empty if the body goes into the response.
  Response response_;
  bool is_reusable_ = false;
};

}  // namespace headrace
