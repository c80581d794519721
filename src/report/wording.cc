#include "report/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace headrace::report {
namespace {

struct Unit {
  double size;
  const char* name;
};

uint64_t rounded(double count) { return static_cast<uint64_t>(std::clamp(count + 0.5, 0.0, 1e19)); }

// In the largest unit that it reaches, or else the last.
std::string in_units(double value, std::span<const Unit> units) {
  const auto unit = std::ranges::find_if(units.first(units.size() - 1),
                                         [value](const Unit& one) { return value >= one.size; });
  const double scaled = value / unit->size;
  return (scaled < 100 ? fmt::format("{:.3g}", scaled) : whole_number(scaled)) + unit->name;
}

}  // namespace

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string whole_number(double count) { return format_count(rounded(count)); }

std::string short_number(double count) {
  constexpr auto kUnits =
      std::to_array<Unit>({{1e12, "T"}, {1e9, "B"}, {1e6, "M"}, {1e3, "k"}, {1, ""}});
  return in_units(count, kUnits);
}

std::string byte_size(double bytes) { return format_size(rounded(bytes)); }

std::string time_span(double seconds) {
  constexpr auto kUnits = std::to_array<Unit>(
      {{86'400, " d"}, {3600, " h"}, {60, " min"}, {1, " s"}, {1e-3, " ms"}, {1e-6, " µs"}});
  return seconds == 0 ? "0" : in_units(seconds, kUnits);
}

}  // namespace headrace::report
