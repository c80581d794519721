// How a token is stored. The values are Megatron's codes.
#pragma once

#include <optional>
#include <string_view>

#include "base/integers.h"

namespace headrace {

enum class TokenType : std::uint8_t {
  kUint8 = 1,
  kInt8 = 2,
  kInt16 = 3,
  kInt32 = 4,
  kInt64 = 5,
  kUint16 = 8,
};

std::optional<TokenType> token_type_of_code(uint8_t code);
std::optional<TokenType> token_type_named(std::string_view name);
std::string_view name_of(TokenType type);
size_t width_of(TokenType type);

// Calls `use` with a value of the C++ type that `type` stands for.
template <typename Use>
void with_stored_type(TokenType type, const Use& use) {
  switch (type) {
    case TokenType::kUint8:
      return use(uint8_t{});
    case TokenType::kInt8:
      return use(std::int8_t{});
    case TokenType::kInt16:
      return use(std::int16_t{});
    case TokenType::kInt32:
      return use(int32_t{});
    case TokenType::kInt64:
      return use(int64_t{});
    case TokenType::kUint16:
      return use(uint16_t{});
  }
}

// Reads `count` tokens, at any alignment.
void widen(TokenType type, const char* stored, size_t count, int64_t* out);

}  // namespace headrace
