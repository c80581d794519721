#include "dataset/token_type.h"

#include <array>

namespace headrace {
namespace {

struct Traits {
  std::string_view name;
  size_t width = 0;
};

// By code. 6 and 7 are floating-point types, which hold no tokens.
constexpr std::array<Traits, 9> kTraits = {{{},
                                            {"uint8", 1},
                                            {"int8", 1},
                                            {"int16", 2},
                                            {"int32", 4},
                                            {"int64", 8},
                                            {},
                                            {},
                                            {"uint16", 2}}};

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
  with_stored_type(type, [=]<typename Stored>(Stored) {
    for (size_t i = 0; i < count; ++i)
      out[i] = int64_t{load<Stored>(stored + (i * sizeof(Stored)))};
  });
}

}  // namespace headrace
