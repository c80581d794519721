#include "frontend/gateway/text.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "net/http.h"
#include "store/s3/encoding.h"
#include "volume/records.h"

namespace headrace::gateway {
namespace {

constexpr size_t kMostParameters = 256;

std::string decode_parameter(std::string text) {
  std::ranges::replace(text, '+', ' ');
  return percent_decode(text);
}

}  // namespace

std::vector<std::string_view> split_at(char mark, std::string_view text) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(mark));
    if (!s3::trimmed(part).empty()) parts.push_back(s3::trimmed(part));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

Query parse_query(std::string_view text) {
  Query query;
  for (const std::string_view part : split_at('&', text)) {
    if (query.size() == kMostParameters) throw volume::Refusal(EINVAL, "over 256 parameters");
    const std::string_view name = part.substr(0, part.find('='));
    query.emplace_back(
        decode_parameter(std::string(name)),
        decode_parameter(std::string(part.substr(std::min(name.size() + 1, part.size())))));
  }
  return query;
}

char32_t take_character(std::string_view& text) {
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const std::string_view whole = text;
  const auto first = static_cast<uint8_t>(whole[0]);
  text.remove_prefix(1);
  if (first < 0x80) return first;
  const auto size = static_cast<size_t>(std::countl_one(first));
  if (size < 2 || size > 4 || size > whole.size()) return kNoCharacter;
  char32_t code = first & (0x7FU >> size);
  for (const char next : whole.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return kNoCharacter;
    code = (code << 6U) | (next & 0x3FU);
  }
  if (code < kLeast.at(size) || code >= kNoCharacter || (code >= 0xD800 && code < 0xE000))
    return kNoCharacter;
  text.remove_prefix(size - 1);
  return code;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text) == kNoCharacter) return false;
  }
  return true;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const int padding = (text.ends_with('=') ? 1 : 0) + (text.ends_with("==") ? 1 : 0);
  if (size < padding) return std::nullopt;
  bytes.resize(size - padding);
  return s3::to_base64(bytes) == text ? std::optional(bytes) : std::nullopt;
}

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at + 2 <= text.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(text.data() + at, text.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return s3::to_hex(bytes) == text ? std::optional(bytes) : std::nullopt;
}

bool is_same_secret(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace headrace::gateway
