#include "frontend/s3/conditions.h"

#include <algorithm>

#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {

bool matches_etag(std::string_view list, std::string_view etag) {
  return std::ranges::any_of(split_at(',', list), [etag](std::string_view one) {
    if (one == "*") return true;
    if (one.starts_with("W/")) one.remove_prefix(2);
    if (one.size() >= 2 && one.starts_with('"') && one.ends_with('"'))
      one = one.substr(1, one.size() - 2);
    return one == etag;
  });
}

bool meets_read_conditions(const Headers& headers, std::string_view prefix, std::string_view etag,
                           int64_t modified_seconds) {
  const auto header = [&](std::string_view name) {
    return value_in(headers, fmt::format("{}{}", prefix, name));
  };
  if (const std::string_view list = header("if-match"); !list.empty()) {
    if (!matches_etag(list, etag)) throw precondition_failed("If-Match");
  } else if (const auto time = s3::parse_http_date(header("if-unmodified-since"));
             time && modified_seconds > *time / 1000) {
    throw precondition_failed("If-Unmodified-Since");
  }
  if (const std::string_view list = header("if-none-match"); !list.empty())
    return !matches_etag(list, etag);
  const auto time = s3::parse_http_date(header("if-modified-since"));
  return !time || modified_seconds > *time / 1000;
}

void check_write_conditions(const Headers& headers, const Record* old) {
  if (headers.contains("if-match")) {
    if (old == nullptr) throw no_such_key();
    if (!matches_etag(value_in(headers, "if-match"), old->etag))
      throw precondition_failed("If-Match");
  }
  if (old != nullptr && matches_etag(value_in(headers, "if-none-match"), old->etag))
    throw precondition_failed("If-None-Match");
}

std::optional<Interval> parse_range(std::string_view header, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  const size_t dash = header.find('-');
  if (!header.starts_with(kUnit) || dash == std::string_view::npos) return std::nullopt;
  const auto first = s3::parse_number(header.substr(kUnit.size(), dash - kUnit.size()));
  const auto last = s3::parse_number(header.substr(dash + 1));
  if (dash == kUnit.size() && last) return Interval{size - std::min(*last, size), size};
  if (!first || (last ? *last < *first : dash + 1 < header.size())) return std::nullopt;
  if (*first >= size) return Interval{size, size};
  return Interval{*first, std::min(last.value_or(size), size - 1) + 1};
}

}  // namespace headrace::s3_gateway
