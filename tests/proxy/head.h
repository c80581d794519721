// The head of a request or of an answer: its bytes, and what the proxy must know of them.
#pragma once

#include <optional>

#include "proxy/socket.h"

namespace headrace::proxy {

struct Head {
  // Throws Broken.
  explicit Head(Socket& from);

  bool has_body() const { return is_chunked || length.value_or(0) > 0; }

  std::string text;
  std::string method;  // Of a request.
  std::string target;
  int status = 0;  // Of an answer.
  std::string range;
  std::optional<uint64_t> length;
  bool is_chunked = false;
  bool expects_continue = false;
  bool closes = false;
};

// The number that `text` starts with. Throws Broken.
uint64_t leading_number(std::string_view text, int base);

}  // namespace headrace::proxy
