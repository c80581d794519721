#include "base/reed_solomon.h"

#include <isa-l/erasure_code.h>

#include "base/error.h"

namespace headrace {
namespace {

unsigned char factor_of(size_t data, unsigned shard, size_t column) {
  if (shard < data) return shard == column ? 1 : 0;
  return gf_inv(static_cast<unsigned char>(shard ^ column));
}

}  // namespace

ShardCoder::ShardCoder(std::span<const unsigned> sources, std::span<const unsigned> wanted)
    : tables_(32 * sources.size() * wanted.size()) {
  const size_t data = sources.size();
  std::vector<unsigned char> given;
  for (const unsigned shard : sources) {
    for (size_t column = 0; column < data; ++column)
      given.push_back(factor_of(data, shard, column));
  }
  std::vector<unsigned char> inverse(given.size());
  if (gf_invert_matrix(given.data(), inverse.data(), static_cast<int>(data)) != 0)
    throw Error(Code::kUsage, "a shard is given twice");
  std::vector<unsigned char> rows(wanted.size() * data);
  for (size_t row = 0; row < wanted.size(); ++row) {
    for (size_t inner = 0; inner < data; ++inner) {
      const unsigned char factor = factor_of(data, wanted[row], inner);
      for (size_t column = 0; column < data; ++column)
        rows[(row * data) + column] ^= gf_mul(factor, inverse[(inner * data) + column]);
    }
  }
  ec_init_tables(static_cast<int>(data), static_cast<int>(wanted.size()), rows.data(),
                 tables_.data());
}

// ISA-L changes none of what it takes without const.
void ShardCoder::run(std::span<const char* const> sources, std::span<char* const> wanted,
                     size_t bytes) const {
  if (wanted.empty() || bytes == 0) return;
  ec_encode_data(static_cast<int>(bytes), static_cast<int>(sources.size()),
                 static_cast<int>(wanted.size()), const_cast<unsigned char*>(tables_.data()),
                 reinterpret_cast<unsigned char**>(const_cast<char**>(sources.data())),
                 reinterpret_cast<unsigned char**>(const_cast<char**>(wanted.data())));
}

}  // namespace headrace
