#include "frontend/s3/payload.h"

#include "base/text.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"
#include "store/s3/signer.h"

namespace headrace::s3_gateway {
namespace {

constexpr std::string_view kChecksumPrefix = "x-amz-checksum-";
// So that each hash finds its bytes in the processor's cache.
constexpr size_t kSliceBytes = 64 * kKiB;

Fault too_large(uint64_t most_bytes) {
  return {400, "EntityTooLarge", fmt::format("The body is over {}.", format_size(most_bytes))};
}

Fault bad_digest(std::string_view kind) {
  return {400, "BadDigest",
          fmt::format("The bytes that arrived do not have the {} that was given.", kind)};
}

}  // namespace

std::optional<Checksum> checksum_in(const Headers& headers) {
  std::optional<Checksum> checksum;
  for (auto next = headers.lower_bound(kChecksumPrefix);
       next != headers.end() && next->first.starts_with(kChecksumPrefix); ++next) {
    const std::string name = next->first.substr(kChecksumPrefix.size());
    if (name == "algorithm" || name == "type" || name == "mode") continue;
    if (checksum) throw invalid_request("A request can have only one checksum.");
    checksum = {algorithm_named(name), next->second};
  }
  return checksum;
}

Payload::Payload(const Headers& headers, std::optional<SignatureChain> chain,
                 std::optional<Algorithm> wanted, uint64_t most_bytes)
    : most_bytes_(most_bytes) {
  read_encoding(headers, std::move(chain));
  if (size_ > most_bytes) throw too_large(most_bytes);
  if (const auto md5 = headers.find("content-md5"); md5 != headers.end()) {
    promised_md5_ = from_base64(md5->second);
    if (!promised_md5_ || promised_md5_->size() != 16)
      throw Fault(400, "InvalidDigest", "Content-MD5 is not an MD5 in base64.");
  }
  read_checksum(headers, wanted);
}

void Payload::read_encoding(const Headers& headers, std::optional<SignatureChain> chain) {
  const std::string_view hash = value_in(headers, "x-amz-content-sha256");
  size_ = s3::parse_number(value_in(headers, "content-length"));
  if (hash.starts_with("STREAMING-")) {
    const bool is_signed = hash == "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" ||
                           hash == "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
    if (!is_signed && hash != "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
      throw not_implemented(quote(hash));
    chunks_.emplace(is_signed ? std::move(chain) : std::nullopt);
    size_ = s3::parse_number(value_in(headers, "x-amz-decoded-content-length"));
  } else if (headers.contains("x-amz-decoded-content-length") ||
             headers.contains("x-amz-trailer") ||
             (hash == s3::kUnsignedPayload &&
              value_in(headers, "content-encoding") == "aws-chunked")) {
    // The framing would be stored as if it were the object.
    throw invalid_request(
        "An aws-chunked body needs an x-amz-content-sha256 that starts with STREAMING-.");
  } else if (!hash.empty() && hash != s3::kUnsignedPayload) {
    promised_sha256_ = from_hex(lower_case(hash)).value_or("");
    if (promised_sha256_.size() != 32)
      throw invalid_argument("x-amz-content-sha256 is not a SHA-256.");
    sha256_.emplace(Algorithm::kSha256);
  }
}

void Payload::read_checksum(const Headers& headers, std::optional<Algorithm> wanted) {
  const auto agree = [&](Algorithm named) {
    if (wanted && *wanted != named) {
      throw invalid_request(
          fmt::format("The checksum must be a {}, not a {}.", name_of(*wanted), name_of(named)));
    }
    wanted = named;
  };
  promised_checksum_ = checksum_in(headers);
  if (promised_checksum_) agree(promised_checksum_->algorithm);
  if (const std::string trailer = lower_case(value_in(headers, "x-amz-trailer"));
      !trailer.empty()) {
    if (!trailer.starts_with(kChecksumPrefix))
      throw not_implemented("trailers other than a checksum");
    agree(algorithm_named(trailer.substr(kChecksumPrefix.size())));
    awaits_trailer_ = true;
  }
  if (const auto name = value_in(headers, "x-amz-sdk-checksum-algorithm"); !wanted && !name.empty())
    wanted = algorithm_named(name);
  if (wanted) checksum_.emplace(*wanted);
}

void Payload::add(std::string_view bytes, const ChunkDecoder::Take& take) {
  const auto take_decoded = [&](std::string_view decoded) {
    count_ += decoded.size();
    if (count_ > most_bytes_) throw too_large(most_bytes_);
    for (size_t at = 0; at < decoded.size(); at += kSliceBytes) {
      const std::string_view slice = decoded.substr(at, kSliceBytes);
      md5_.update(slice);
      if (sha256_) sha256_->update(slice);
      if (checksum_) checksum_->update(slice);
      take(slice);
    }
  };
  chunks_ ? chunks_->add(bytes, take_decoded) : take_decoded(bytes);
}

Sums Payload::finish() {
  const std::optional<Checksum> trailer = chunks_ ? checksum_in(chunks_->finish()) : std::nullopt;
  if (size_.value_or(count_) != count_)
    throw Fault(400, "IncompleteBody", "The body has not the length that was given.");
  if (awaits_trailer_ != trailer.has_value())
    throw Fault(400, "MalformedTrailerError",
                "The trailers are not those that x-amz-trailer names.");
  if (sha256_ && sha256_->finish() != promised_sha256_)
    throw Fault(400, "XAmzContentSHA256Mismatch",
                "The body has not the x-amz-content-sha256 that was given.");
  const std::string md5 = md5_.finish();
  if (promised_md5_.value_or(md5) != md5) throw bad_digest("Content-MD5");
  if (!checksum_) return {s3::to_hex(md5)};
  Checksum own{checksum_->algorithm(), s3::to_base64(checksum_->finish())};
  for (const std::optional<Checksum>& promised : {promised_checksum_, trailer}) {
    if (promised && (promised->algorithm != own.algorithm || promised->text != own.text))
      throw bad_digest(name_of(promised->algorithm));
  }
  return {s3::to_hex(md5), std::move(own)};
}

}  // namespace headrace::s3_gateway
