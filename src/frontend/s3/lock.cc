#include "frontend/s3/lock.h"

#include <cctype>

#include "base/process.h"
#include "frontend/s3/document.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {

bool is_retention_mode(std::string_view text) {
  return text == "GOVERNANCE" || text == "COMPLIANCE";
}

Retention Retention::parse(std::string_view mode, std::string_view date) {
  if (mode.empty() && date.empty()) return {};
  const std::optional<int64_t> until_ms = s3::parse_iso_date(date);
  if (!is_retention_mode(mode) || !until_ms) {
    throw invalid_argument(
        "A retention has the mode GOVERNANCE or COMPLIANCE, and a date in ISO 8601.");
  }
  if (*until_ms <= now_ms()) throw invalid_argument("A retention must end in the future.");
  // A fraction of a second is rounded up.
  const size_t after_zeros = date.find_first_not_of('0', date.find('.') + 1);
  const bool has_fraction = date.find('.') != std::string_view::npos && after_zeros < date.size() &&
                            std::isdigit(static_cast<unsigned char>(date[after_zeros])) != 0;
  return {std::string(mode), (*until_ms / 1000) + (has_fraction ? 1 : 0)};
}

void Retention::check_change(const Retention& next, int64_t now, bool bypasses_governance) const {
  if (mode.empty() || until <= now || (next.mode == mode && next.until >= until)) return;
  if (mode == "GOVERNANCE" && bypasses_governance) return;
  throw access_denied(
      fmt::format("The version is retained in the mode {} until {}.", mode, iso_date(until)));
}

Lock Lock::from_request(const Headers& headers) {
  Lock lock{Retention::parse(value_in(headers, "x-amz-object-lock-mode"),
                             value_in(headers, "x-amz-object-lock-retain-until-date")),
            std::string(value_in(headers, "x-amz-object-lock-legal-hold"))};
  if (!lock.hold.empty() && lock.hold != "ON" && lock.hold != "OFF")
    throw invalid_argument("A legal hold is ON or OFF.");
  return lock;
}

void Lock::check_removal(int64_t now, bool bypasses_governance) const {
  if (hold == "ON") throw access_denied("The version is under a legal hold.");
  retention.check_change({}, now, bypasses_governance);
}

void Lock::describe(Reply& reply) const {
  if (!hold.empty()) reply.headers.emplace_back("x-amz-object-lock-legal-hold", hold);
  if (retention.mode.empty()) return;
  reply.headers.emplace_back("x-amz-object-lock-mode", retention.mode);
  reply.headers.emplace_back("x-amz-object-lock-retain-until-date", iso_date(retention.until));
}

}  // namespace headrace::s3_gateway
