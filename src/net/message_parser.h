// HTTP/1 messages, read from bytes that arrive in any pieces. Beast does the grammar. What two
// readers could frame differently is refused: bare line feeds, folded lines, doubtful lengths.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>

#include "net/http.h"

namespace headrace {

// Why a message is not taken. The server makes an answer of it and the client a failure, so it
// never leaves this folder.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& why) : std::runtime_error(why), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

struct MessageHead {
  std::string method;
  std::string target;
  int status = 0;
  Headers headers;
  bool is_http_1_0 = false;
  bool keeps_alive = false;
  bool is_chunked = false;
  std::optional<uint64_t> length;
};

// The caller keeps the bytes that a call did not use, and passes them again with what follows.
// After a Refusal it is of no more use.
class MessageParser {
 public:
  enum class Kind : std::uint8_t { kRequest, kResponse };

  // The limit also bounds a chunk's first line, and the trailers.
  MessageParser(Kind kind, size_t most_header_bytes);
  ~MessageParser();
  MessageParser(const MessageParser&) = delete;
  MessageParser& operator=(const MessageParser&) = delete;

  // Starts the next message. Once its whole head is there, that is dropped from `input`.
  std::optional<MessageHead> take_head(std::string_view& input);

  // After a head that `is_chunked`: drops what it can from `input`, and says whether the body has
  // ended. Trailers are ignored.
  bool take_chunks(std::string_view& input, const std::function<void(std::string_view)>& take);

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

// "Not Found"
std::string_view reason_phrase(int status);

}  // namespace headrace
