// The aws-chunked encoding, read from bytes that arrive in any pieces.
#pragma once

#include "frontend/s3/digests.h"
#include "frontend/s3/signature.h"

namespace headrace::s3_gateway {

// It hands bytes on before it has seen all of their chunk, so none may be used until `finish` has
// returned. Both throw a Fault, and then it is of no more use.
class ChunkDecoder {
 public:
  using Take = std::function<void(std::string_view)>;

  // With no chain, signatures are not looked at.
  explicit ChunkDecoder(std::optional<SignatureChain> chain) : chain_(std::move(chain)) {}

  void add(std::string_view bytes, const Take& take);
  // Returns the trailers.
  Headers finish();

 private:
  enum class State : std::uint8_t { kHeader, kData, kDataEnd, kTrailers };

  void end_line(std::string_view line);
  void begin_chunk(std::string_view header);
  void end_chunk();

  std::optional<SignatureChain> chain_;
  Hasher hasher_{Algorithm::kSha256};
  State state_ = State::kHeader;
  std::string line_;
  uint64_t left_ = 0;
  std::string signature_;
  Headers trailers_;
  size_t trailer_lines_ = 0;
};

}  // namespace headrace::s3_gateway
