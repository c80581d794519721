// HTTP messages, and the text of URLs.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

// By name, in lower case. The values of a repeated header are joined with commas.
using Headers = std::map<std::string, std::string, std::less<>>;

// Empty if it is absent.
std::string_view value_in(const Headers& headers, std::string_view name);

// Whether it may be a method, or the name of a header.
bool is_token(std::string_view text);
// CR, LF or NUL.
bool has_line_break(std::string_view text);

// "Fri, 24 May 2013 00:00:00 GMT"
std::string format_http_date(int64_t seconds_since_1970);

struct Request {
  std::string method = "GET";
  std::string url;  // Encoded. It is sent as it is, "." and ".." included.
  Headers headers;
  std::string_view body;
  // Where the body of a 2xx answer goes, if not into the response. What does not fit is not read.
  std::span<char> into;
  // A read that may be sent a second time while the first is slow.
  bool hedged = false;
  // Answers a Negotiate challenge (SPNEGO) from the user's Kerberos tickets.
  bool negotiate = false;
};

struct Response {
  enum class Failure : std::uint8_t {
    kNone,
    kUnreachable,  // No connection was made, so the server has done nothing.
    kBroken,       // It was cut off or timed out. The server may have done all that was asked.
    kRefused,      // Trying again cannot help: a bad certificate or URL, no Kerberos ticket.
  };

  Failure failure = Failure::kNone;
  std::string problem;  // For a failure. It names the server, and holds no path, query or header.
  int status = 0;       // 0 after a failure.
  Headers headers;
  std::string body;
  // The bytes in the request's `into`; one more than its size if the body was longer.
  uint64_t received = 0;
  Duration until_head{};  // From when the request was sent. Only DirectClient sets it.

  bool ok() const { return status >= 200 && status < 300; }
  // Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

// Leaves letters, digits, "-._~" and the characters of `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = "");
// A '%' that starts no escape stays.
std::string percent_decode(std::string_view text);

struct Url {
  std::string scheme;  // "http" or "https".
  std::string host;    // An IPv6 address has its brackets.
  std::string port;    // Empty for the scheme's own.
  std::string path;    // Encoded; it starts with '/'.
  std::string query;

  // As in a Host header.
  std::string authority() const { return port.empty() ? host : host + ":" + port; }
  std::string origin() const { return scheme + "://" + authority(); }
  bool is_loopback() const;
};

// None unless it is an http or https URL with no user name in it.
std::optional<Url> parse_url(const std::string& text);

}  // namespace headrace
