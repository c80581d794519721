#include "store/s3/encoding.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

#include "base/checksum.h"
#include "base/error.h"

namespace headrace::s3 {
namespace {

using Hash = std::array<unsigned char, EVP_MAX_MD_SIZE>;

const unsigned char* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string hash(const EVP_MD* kind, std::string_view name, std::string_view bytes) {
  Hash out{};
  unsigned size = 0;
  if (EVP_Digest(bytes.data(), bytes.size(), out.data(), &size, kind, nullptr) != 1) {
    throw Error(Code::kUnsupported, "S3 needs {}, which this machine's OpenSSL refuses", name);
  }
  return {out.begin(), out.begin() + size};
}

std::optional<int> number_at(std::string_view text, size_t at, size_t digits) {
  if (at + digits > text.size()) return std::nullopt;
  return parse_number(text.substr(at, digits));
}

// `clock` starts with "HH:MM:SS".
std::optional<int64_t> time_of(std::optional<int> year, std::optional<int> month,
                               std::optional<int> day, std::string_view clock) {
  const auto hour = number_at(clock, 0, 2);
  const auto minute = number_at(clock, 3, 2);
  const auto second = number_at(clock, 6, 2);
  if (!year || !month || !day || !hour || !minute || !second) return std::nullopt;
  const auto date = std::chrono::year(*year) / *month / *day;
  if (!date.ok()) return std::nullopt;
  const int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
  return ((((days * 24) + *hour) * 60 + *minute) * 60 + *second) * 1000;
}

}  // namespace

std::string sha256(std::string_view bytes) { return hash(EVP_sha256(), "SHA-256", bytes); }

std::string md5(std::string_view bytes) { return hash(EVP_md5(), "MD5", bytes); }

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  Hash out{};
  unsigned size = 0;
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), unsigned_data(bytes),
           bytes.size(), out.data(), &size) == nullptr) {
    throw Error(Code::kUnsupported, "S3 needs HMAC, which this machine's OpenSSL refuses");
  }
  return {out.begin(), out.begin() + size};
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    text += kDigits[byte >> 4U];
    text += kDigits[byte & 15U];
  }
  return text;
}

std::string to_base64(std::string_view bytes) {
  std::string text((4 * divide_up(bytes.size(), 3)) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), unsigned_data(bytes),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string format_crc32c(uint32_t crc) {
  std::string bytes;
  append_value(bytes, __builtin_bswap32(crc));
  return to_base64(bytes);
}

std::optional<uint32_t> parse_crc32c(std::string_view text) {
  std::array<char, 6> bytes{};
  if (text.size() != 8 || !text.ends_with("==") ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), unsigned_data(text), 8) < 4) {
    return std::nullopt;
  }
  return __builtin_bswap32(load<uint32_t>(bytes.data()));
}

std::optional<uint64_t> parse_crc64(std::string_view text) {
  std::array<char, 9> bytes{};
  if (text.size() != 12 || !text.ends_with('=') ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), unsigned_data(text), 12) <
          8) {
    return std::nullopt;
  }
  return __builtin_bswap64(load<uint64_t>(bytes.data()));
}

std::string format_amz_date(int64_t time_ms) {
  // Not gmtime_r, which takes a lock that a forked child may find held.
  const std::chrono::sys_seconds time{std::chrono::seconds(time_ms / 1000)};
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(time - midnight);
  return fmt::format("{:04}{:02}{:02}T{:02}{:02}{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::optional<int64_t> parse_http_date(std::string_view text) {
  constexpr std::string_view kMonths = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
  if (text.size() < 25) return std::nullopt;
  const size_t month = kMonths.find(text.substr(8, 4));
  if (month % 4 != 0) return std::nullopt;
  return time_of(number_at(text, 12, 4), (month / 4) + 1, number_at(text, 5, 2), text.substr(17));
}

std::optional<int64_t> parse_iso_date(std::string_view text) {
  if (text.size() < 19) return std::nullopt;
  const auto time =
      time_of(number_at(text, 0, 4), number_at(text, 5, 2), number_at(text, 8, 2), text.substr(11));
  const size_t sign = text.find_first_of("+-", 19);
  if (!time || sign == std::string_view::npos) return time;
  const auto hours = number_at(text, sign + 1, 2);
  if (!hours) return std::nullopt;
  const int minutes = text.size() > sign + 3 ? number_at(text, text.size() - 2, 2).value_or(0) : 0;
  const int64_t offset_ms = int64_t{(*hours * 60) + minutes} * 60'000;
  return text[sign] == '+' ? *time - offset_ms : *time + offset_ms;
}

std::optional<uint64_t> parse_number(std::string_view text) {
  uint64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace headrace::s3
