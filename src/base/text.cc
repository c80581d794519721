#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace headrace {
namespace {

constexpr size_t kLongestQuote = 80;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string quote(std::string_view text) {
  if (text.size() <= kLongestQuote) return "'" + printable(text) + "'";
  size_t size = kLongestQuote;
  while (size > 0 && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80) --size;
  return "'" + printable(text.substr(0, size)) + "...'";
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

bool has_wide_bom(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
         text.starts_with(std::string_view("\0\0\xfe\xff", 4));
}

std::optional<std::string_view> closest(std::string_view word,
                                        std::span<const std::string_view> candidates) {
  const std::string lowered = lower_case(word.substr(0, kLongestQuote));
  std::optional<std::string_view> best;
  size_t best_distance = kNever;
  for (const std::string_view candidate : candidates) {
    const std::string other = lower_case(candidate.substr(0, kLongestQuote));
    const size_t distance = edit_distance(lowered, other);
    const bool near = distance <= std::max<size_t>(2, other.size() / 3) && distance < other.size();
    const bool part =
        std::min(lowered.size(), other.size()) >= 3 &&
        (other.find(lowered) != std::string::npos || lowered.find(other) != std::string::npos);
    if ((near || part) && distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string format_size(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const size_t power = (static_cast<size_t>(std::bit_width(bytes)) - 1) / 10;
  const double value = std::ldexp(static_cast<double>(bytes), -10 * static_cast<int>(power));
  return fmt::format("{:.1f} {}", value, kUnits.at(power - 1));
}

std::string format_time(int64_t ms_since_1970) {
  const std::time_t seconds = ms_since_1970 / 1000;
  std::tm parts{};
  std::array<char, 64> text{};
  if (::gmtime_r(&seconds, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

uint64_t parse_count(std::string_view what, std::string text) {
  std::erase_if(text, [](char letter) { return letter == '_' || letter == ','; });
  uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw Error(Code::kUsage, "{} takes a whole number, not {}", what, quote(text));
  }
  return value;
}

uint64_t parse_size(std::string_view text) {
  double value = -1;
  const auto parsed = std::from_chars(text.begin(), text.end(), value, std::chars_format::fixed);
  std::string unit = lower_case({parsed.ptr, text.end()});
  std::erase(unit, ' ');
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    const bool known = power != std::string::npos && (rest.empty() || rest == "ib" || rest == "b");
    value = known ? value * std::pow(rest == "b" ? 1000 : 1024, power + 1) : -1;
  }
  if (std::isnan(value) || value < 0 || value > 0x1p62) {
    throw Error(Code::kUsage, "{} is not a size", quote(text)).with_hint("write one like 256MiB");
  }
  return static_cast<uint64_t>(value);
}

}  // namespace headrace
