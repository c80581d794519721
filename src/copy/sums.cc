#include "copy/sums.h"

#include <fmt/format.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>

#include <array>

namespace headrace {
namespace {

// The table at `n` is for a byte that `n` more follow.
constexpr auto kCrc64Tables = [] {
  constexpr uint64_t kReflectedPolynomial = 0x9a6c9329ac4bc9b5;
  std::array<std::array<uint64_t, 256>, 8> tables{};
  for (size_t byte = 0; byte < 256; ++byte) {
    uint64_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kReflectedPolynomial);
      table[byte] = crc;
    }
  }
  return tables;
}();

// ISA-L has this one only from 2.31 on.
uint64_t extend_crc64nvme(uint64_t crc, std::string_view bytes) {
  crc = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = crc ^ load<uint64_t>(bytes.data());
    crc = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) crc ^= kCrc64Tables[7 - i][(word >> (8 * i)) & 0xff];
  }
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kCrc64Tables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xff];
  }
  return ~crc;
}

}  // namespace

std::optional<bool> agree(const Sums& a, const Sums& b) {
  std::optional<bool> verdict;
  const auto compare = [&](const auto& one, const auto& other) {
    const std::remove_cvref_t<decltype(one)> unknown;
    if (one != unknown && other != unknown) verdict = verdict.value_or(true) && one == other;
  };
  compare(a.digest, b.digest);
  compare(a.stored.md5, b.stored.md5);
  compare(a.stored.crc32c, b.stored.crc32c);
  compare(a.stored.crc32, b.stored.crc32);
  compare(a.stored.crc64nvme, b.stored.crc64nvme);
  return verdict;
}

ExtraSums extras_to_match(const StoredChecksums& known) {
  if (known.crc32c) return {};
  if (known.crc32) return {.crc32 = true};
  if (known.crc64nvme) return {.crc64nvme = true};
  return {.md5 = !known.md5.empty()};
}

Summer::Summer(ExtraSums extras) : md5_(extras.md5 ? EVP_MD_CTX_new() : nullptr, EVP_MD_CTX_free) {
  // A system in FIPS mode has no MD5.
  if (md5_ && EVP_DigestInit_ex(md5_.get(), EVP_md5(), nullptr) != 1) md5_.reset();
  if (extras.crc32) crc32_ = 0;
  if (extras.crc64nvme) crc64nvme_ = 0;
}

void Summer::update(std::string_view bytes) {
  // ISA-L only reads the buffer.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  crc_ = crc32_iscsi(data, static_cast<int>(bytes.size()), crc_);
  if (crc32_) crc32_ = crc32_gzip_refl(*crc32_, data, bytes.size());
  if (crc64nvme_) crc64nvme_ = extend_crc64nvme(*crc64nvme_, bytes);
  digest_.update(bytes);
  if (md5_) EVP_DigestUpdate(md5_.get(), bytes.data(), bytes.size());
}

Sums Summer::finish() {
  Sums sums{.stored = {.crc32c = ~crc_, .crc32 = crc32_, .crc64nvme = crc64nvme_},
            .digest = digest_.hex()};
  std::array<unsigned char, 16> md5{};
  if (md5_ && EVP_DigestFinal_ex(md5_.get(), md5.data(), nullptr) == 1) {
    sums.stored.md5 = fmt::format("{:02x}", fmt::join(md5, ""));
  }
  return sums;
}

}  // namespace headrace
