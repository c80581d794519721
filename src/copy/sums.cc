#include "copy/sums.h"

#include <fmt/format.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>

#include <array>

namespace headrace {

std::optional<bool> agree(const Sums& a, const Sums& b) {
  std::optional<bool> verdict;
  const auto compare = [&](const auto& one, const auto& other) {
    const std::remove_cvref_t<decltype(one)> unknown;
    if (one != unknown && other != unknown) verdict = verdict.value_or(true) && one == other;
  };
  compare(a.digest, b.digest);
  compare(a.stored.md5, b.stored.md5);
  compare(a.stored.crc32c, b.stored.crc32c);
  return verdict;
}

Summer::Summer(bool with_md5) : md5_(with_md5 ? EVP_MD_CTX_new() : nullptr, EVP_MD_CTX_free) {
  // A system in FIPS mode has no MD5.
  if (md5_ && EVP_DigestInit_ex(md5_.get(), EVP_md5(), nullptr) != 1) md5_.reset();
}

void Summer::update(std::string_view bytes) {
  // ISA-L only reads the buffer.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  crc_ = crc32_iscsi(data, static_cast<int>(bytes.size()), crc_);
  digest_.update(bytes);
  if (md5_) EVP_DigestUpdate(md5_.get(), bytes.data(), bytes.size());
}

Sums Summer::finish() {
  Sums sums{.stored = {.crc32c = ~crc_}, .digest = digest_.hex()};
  std::array<unsigned char, 16> md5{};
  if (md5_ && EVP_DigestFinal_ex(md5_.get(), md5.data(), nullptr) == 1) {
    sums.stored.md5 = fmt::format("{:02x}", fmt::join(md5, ""));
  }
  return sums;
}

}  // namespace headrace
