#include "volume/records.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/text.h"

namespace headrace::volume {
namespace {

constexpr int64_t kBillion = 1'000'000'000;

Code code_of(int number) {
  switch (number) {
    case ENOENT:
    case ESTALE:
      return Code::kNotFound;
    case EEXIST:
      return Code::kExists;
    default:
      return Code::kIo;
  }
}

}  // namespace

int64_t now_ns() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

Time Time::now() { return from_ns(now_ns()); }

Time Time::from_ns(int64_t ns) { return {ns / kBillion, ns % kBillion}; }

Extent Extent::slice(Interval range) const {
  const uint64_t begin = std::max(at, range.begin);
  return {begin, std::min(end(), range.end) - begin, object, start + (begin - at), bytes};
}

bool Extent::operator==(const Extent& other) const {
  if (at != other.at || length != other.length || object != other.object) return false;
  return object == 0 ? inline_bytes() == other.inline_bytes() : start == other.start;
}

Usage& Usage::operator+=(const Usage& other) {
  bytes += other.bytes;
  inodes += other.inodes;
  return *this;
}

Refusal::Refusal(int number, std::string_view what)
    : Error(
          Error(code_of(number), "{}: {}", printable(what), std::generic_category().message(number))
              .with_errno(number)) {}

void check_name(std::string_view name) {
  if (name.size() > kLongestName) throw Refusal(ENAMETOOLONG, name);
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    throw Refusal(EINVAL, name);
  }
}

}  // namespace headrace::volume
