#include "copy/sums.h"

#include <fmt/format.h>
#include <isa-l/crc.h>
#include <openssl/evp.h>

#include <array>

#include "base/crcs.h"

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
