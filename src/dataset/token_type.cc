#include "dataset/token_type.h"

#include <array>

#include "base/vectorized.h"

namespace headrace {
namespace {

template <typename Stored>
void widen_from(const char* stored, size_t count, int64_t* out) {
  vectorized([=] {
    const char* __restrict from = stored;
    int64_t* __restrict to = out;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is one of the stored types.
    for (size_t i = 0; i < count; ++i) to[i] = load<Stored>(from + (i * sizeof(Stored)));
  });
}

struct Traits {
  std::string_view name;
  size_t width = 0;
  void (*widen)(const char*, size_t, int64_t*) = nullptr;
};

// By code. 6 and 7 are floating-point types, which hold no tokens.
constexpr std::array<Traits, 9> kTraits = {{
    {},
    {"uint8", 1, widen_from<uint8_t>},
    {"int8", 1, widen_from<std::int8_t>},
    {"int16", 2, widen_from<std::int16_t>},
    {"int32", 4, widen_from<int32_t>},
    {"int64", 8, widen_from<int64_t>},
    {},
    {},
    {"uint16", 2, widen_from<uint16_t>},
}};

const Traits& traits_of(TokenType type) { return kTraits[static_cast<size_t>(type)]; }

}  // namespace

std::optional<TokenType> token_type_of_code(uint8_t code) {
  if (code >= kTraits.size() || kTraits[code].width == 0) return std::nullopt;
  return static_cast<TokenType>(code);
}

std::optional<TokenType> token_type_named(std::string_view name) {
  for (size_t code = 0; code < kTraits.size(); ++code) {
    if (kTraits[code].name == name) return token_type_of_code(static_cast<uint8_t>(code));
  }
  return std::nullopt;
}

std::string_view name_of(TokenType type) { return traits_of(type).name; }

size_t width_of(TokenType type) { return traits_of(type).width; }

void widen(TokenType type, const char* stored, size_t count, int64_t* out) {
  traits_of(type).widen(stored, count, out);
}

}  // namespace headrace
