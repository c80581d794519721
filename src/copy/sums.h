// Checksums of a whole file, of the kinds that stores keep.
#pragma once

#include <memory>
#include <optional>

#include "base/checksum.h"
#include "store/store.h"

struct evp_md_ctx_st;

namespace headrace {

struct Sums {
  StoredChecksums stored;
  std::string digest;  // Known only for bytes that were read.
};

// Nothing if the two have no kind in common.
std::optional<bool> agree(const Sums& a, const Sums& b);

// The kinds that are computed only on request.
struct ExtraSums {
  bool md5 = false;
  bool crc32 = false;
  bool crc64nvme = false;
};

// The quickest way to have a kind in common with `known`.
ExtraSums extras_to_match(const StoredChecksums& known);

class Summer {
 public:
  explicit Summer(ExtraSums extras);

  // `bytes` must be shorter than 2 GiB.
  void update(std::string_view bytes);
  Sums finish();

 private:
  uint32_t crc_ = ~0U;
  std::optional<uint32_t> crc32_;
  std::optional<uint64_t> crc64nvme_;
  Digest digest_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> md5_;
};

}  // namespace headrace
