#include "base/settings.h"

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace headrace {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

Duration parse_duration(std::string_view what, std::string_view text) {
  constexpr double kLongestSeconds = 1e9;
  constexpr std::array<std::pair<std::string_view, double>, 7> kUnits{
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86'400}}};
  double number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  std::string unit = lower_case({end, text.end()});
  std::erase(unit, ' ');
  for (const auto& [name, seconds] : kUnits) {
    if (unit == name && number >= 0 && number * seconds <= kLongestSeconds) {
      return Duration(static_cast<int64_t>(number * seconds * 1e6));
    }
  }
  throw Error(Code::kUsage, "{} must be a time such as 30s, 10m or 2h, not {}", what, quote(text));
}

std::string format_duration(Duration duration) {
  const double seconds = seconds_of(duration);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  return fmt::format("{:.0f} min", seconds / 60);
}

void warn(std::string_view message) {
  static_cast<void>(
      std::fputs(fmt::format("headrace: warning: {}\n", printable(message)).c_str(), stderr));
}

}  // namespace headrace
