#include "checkpoint/dtype.h"

#include <algorithm>
#include <array>

namespace headrace::checkpoint {

std::optional<DType> dtype_named(std::string_view name) {
  static constexpr auto kAll = std::to_array<DType>(
      {{"F32", 4},  {"BF16", 2}, {"F16", 2},  {"F64", 8},      {"C64", 8},
       {"I64", 8},  {"I32", 4},  {"I16", 2},  {"I8", 1},       {"BOOL", 1},
       {"U64", 8},  {"U32", 4},  {"U16", 2},  {"U8", 1},       {"F4", 1, 2},
       {"F8_E4M3"}, {"F8_E5M2"}, {"F8_E8M0"}, {"F8_E4M3FNUZ"}, {"F8_E5M2FNUZ"}});
  const auto* found = std::ranges::find(kAll, name, &DType::name);
  return found == kAll.end() ? std::nullopt : std::optional(*found);
}

}  // namespace headrace::checkpoint
