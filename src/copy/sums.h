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

class Summer {
 public:
  // MD5 is slow, so it is computed only on request.
  explicit Summer(bool with_md5);

  // `bytes` must be shorter than 2 GiB.
  void update(std::string_view bytes);
  Sums finish();

 private:
  uint32_t crc_ = ~0U;
  Digest digest_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> md5_;
};

}  // namespace headrace
