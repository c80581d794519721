// Object lock: what keeps a version from being deleted. Times are seconds since 1970.
#pragma once

#include "net/http_server.h"

namespace headrace::s3_gateway {

// Whether it is GOVERNANCE or COMPLIANCE.
bool is_retention_mode(std::string_view text);

struct Retention {
  std::string mode;  // Empty if there is none.
  int64_t until = 0;

  // Both are empty, or neither. Throws a Fault, also for a date that has passed.
  static Retention parse(std::string_view mode, std::string_view date);

  // Throws a Fault if `next` is shorter or of another mode while this one holds.
  void check_change(const Retention& next, int64_t now, bool bypasses_governance) const;
};

struct Lock {
  Retention retention;
  std::string hold;  // ON, OFF, or empty if it was never set.

  // Throws a Fault.
  static Lock from_request(const Headers& headers);

  bool is_set() const { return !retention.mode.empty() || !hold.empty(); }
  // Throws a Fault if it holds.
  void check_removal(int64_t now, bool bypasses_governance) const;
  void describe(Reply& reply) const;
};

}  // namespace headrace::s3_gateway
