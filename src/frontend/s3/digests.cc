#include "frontend/s3/digests.h"

#include <openssl/evp.h>

#include "base/crcs.h"
#include "base/text.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

struct Facts {
  const char* name;
  std::string_view header;
  const char* element;
  size_t bytes;
  uint64_t polynomial;  // Of a CRC, reflected.
};

constexpr std::array kFacts{
    Facts{"CRC32", "x-amz-checksum-crc32", "ChecksumCRC32", 4, 0xedb88320},
    Facts{"CRC32C", "x-amz-checksum-crc32c", "ChecksumCRC32C", 4, 0x82f63b78},
    Facts{"CRC64NVME", "x-amz-checksum-crc64nvme", "ChecksumCRC64NVME", 8, 0x9a6c9329ac4bc9b5},
    Facts{"SHA1", "x-amz-checksum-sha1", "ChecksumSHA1", 20, 0},
    Facts{"SHA256", "x-amz-checksum-sha256", "ChecksumSHA256", 32, 0},
    Facts{"MD5", "content-md5", "", 16, 0},
};

const Facts& facts_of(Algorithm algorithm) { return kFacts.at(static_cast<size_t>(algorithm)); }

// Looking one up costs more than hashing a small object.
const EVP_MD* method_of(Algorithm algorithm) {
  static const std::array<const EVP_MD*, 3> methods{EVP_MD_fetch(nullptr, "SHA1", nullptr),
                                                    EVP_MD_fetch(nullptr, "SHA256", nullptr),
                                                    EVP_MD_fetch(nullptr, "MD5", nullptr)};
  return methods.at(static_cast<size_t>(algorithm) - static_cast<size_t>(Algorithm::kSha1));
}

void start(EVP_MD_CTX* context, Algorithm algorithm) {
  if (context == nullptr || EVP_DigestInit_ex(context, method_of(algorithm), nullptr) != 1) {
    throw Error(Code::kUnsupported, "S3 needs {}, which this machine's OpenSSL refuses",
                name_of(algorithm));
  }
}

std::string bytes_of(uint64_t crc, size_t size) {
  std::string bytes;
  append_value(bytes, __builtin_bswap64(crc));
  return bytes.substr(sizeof crc - size);
}

uint64_t number_of(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8U) | static_cast<uint8_t>(byte);
  return number;
}

// Polynomials modulo a CRC's, with x^0 in the top bit.
uint64_t multiply(const Facts& crc, uint64_t a, uint64_t b) {
  uint64_t product = 0;
  for (uint64_t bit = uint64_t{1} << ((8 * crc.bytes) - 1); bit != 0; bit >>= 1U) {
    if ((a & bit) != 0) product ^= b;
    b = (b >> 1U) ^ ((b & 1U) != 0 ? crc.polynomial : 0);
  }
  return product;
}

}  // namespace

std::string_view name_of(Algorithm algorithm) { return facts_of(algorithm).name; }
std::string_view header_of(Algorithm algorithm) { return facts_of(algorithm).header; }
const char* element_of(Algorithm algorithm) { return facts_of(algorithm).element; }
bool is_crc(Algorithm algorithm) { return facts_of(algorithm).polynomial != 0; }

Algorithm algorithm_named(std::string_view name) {
  for (const Algorithm algorithm : kChecksumAlgorithms) {
    if (lower_case(name) == lower_case(name_of(algorithm))) return algorithm;
  }
  throw not_implemented(fmt::format("the checksum {}", quote(name)));
}

Hasher::Hasher(Algorithm algorithm)
    : algorithm_(algorithm),
      context_(is_crc(algorithm) ? nullptr : EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!is_crc(algorithm)) start(context_.get(), algorithm);
}

void Hasher::update(std::string_view bytes) {
  if (algorithm_ == Algorithm::kCrc32) {
    crc_ = extend_crc32(static_cast<uint32_t>(crc_), bytes);
  } else if (algorithm_ == Algorithm::kCrc32c) {
    crc_ = extend_crc32c(static_cast<uint32_t>(crc_), bytes);
  } else if (algorithm_ == Algorithm::kCrc64Nvme) {
    crc_ = extend_crc64nvme(crc_, bytes);
  } else {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }
}

std::string Hasher::finish() {
  const size_t size = facts_of(algorithm_).bytes;
  if (is_crc(algorithm_)) return bytes_of(std::exchange(crc_, 0), size);
  std::string hash(size, '\0');
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(hash.data()), nullptr);
  start(context_.get(), algorithm_);
  return hash;
}

std::string hash_of(Algorithm algorithm, std::string_view bytes) {
  Hasher hasher(algorithm);
  hasher.update(bytes);
  return hasher.finish();
}

std::string join_crcs(Algorithm algorithm, std::string_view first, std::string_view second,
                      uint64_t second_bytes) {
  const Facts& crc = facts_of(algorithm);
  uint64_t shifted = number_of(first);
  // Each byte that follows multiplies the first by x^8.
  for (uint64_t power = uint64_t{1} << ((8 * crc.bytes) - 9); second_bytes != 0;
       second_bytes >>= 1U) {
    if ((second_bytes & 1U) != 0) shifted = multiply(crc, shifted, power);
    power = multiply(crc, power, power);
  }
  return bytes_of(shifted ^ number_of(second), crc.bytes);
}

}  // namespace headrace::s3_gateway
