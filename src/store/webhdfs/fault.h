// What an answer from WebHDFS means. Hadoop gives nearly every failure the status 403, so the
// meaning is in the name and the words of a Java exception.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "net/http.h"

namespace headrace::webhdfs {

struct Fault {
  enum class Kind : std::uint8_t {
    kNone,  // A success or a redirect.
    // Waiting may help.
    kDown,
    kStandby,
    kBusy,        // Safe mode, a start-up, or a lease that another client holds.
    kNoDataNode,  // The name node has none to offer.
    // Other credentials may help.
    kChallenge,
    kBadToken,
    // A wrong address, or a name node that is just starting or stopping.
    kNotWebHdfs,
    // Nothing will help.
    kNotFound,
    kPastTheEnd,
    kExists,
    kDenied,
    kQuota,
    kUnsupported,
    kUnusable,  // The RPC port, a bad certificate, a wrong redirect.
    kOther,
  };

  Kind kind = Kind::kNone;
  std::string cause;  // For a message. It holds no token.
  std::string hint;

  explicit operator bool() const { return kind != Kind::kNone; }
  bool may_pass() const { return kind >= Kind::kDown && kind <= Kind::kNoDataNode; }

  // "KEY: cannot ACTION: CAUSE"
  Error error(std::string_view key, std::string_view action) const;
};

Fault fault_of(const Request& request, const Response& response);

// Where a parameter's value is in a URL. Empty if it has none.
Interval find_parameter(std::string_view url, std::string_view name);

}  // namespace headrace::webhdfs
