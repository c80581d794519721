#include "frontend/s3/chunks.h"

#include <charconv>

#include "base/text.h"
#include "frontend/s3/fault.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

constexpr size_t kLongestLine = 1024;
constexpr size_t kMostTrailerLines = 16;
constexpr std::string_view kSignatureMark = ";chunk-signature=";

Fault bad_framing(std::string_view how) {
  return {400, "IncompleteBody", fmt::format("The aws-chunked body {}.", how)};
}

}  // namespace

void ChunkDecoder::add(std::string_view bytes, const Take& take) {
  while (!bytes.empty()) {
    if (state_ == State::kData) {
      const std::string_view data = bytes.substr(0, left_);
      if (chain_) hasher_.update(data);
      take(data);
      bytes.remove_prefix(data.size());
      left_ -= data.size();
      if (left_ == 0) state_ = State::kDataEnd;
      continue;
    }
    const std::string_view some = bytes.substr(0, bytes.find('\n'));
    if (line_.size() + some.size() > kLongestLine) throw bad_framing("has a line of over 1 KiB");
    line_ += some;
    if (some.size() == bytes.size()) return;
    bytes.remove_prefix(some.size() + 1);
    const std::string line = std::exchange(line_, {});
    // MinIO's client ends a trailer with a bare line feed.
    if (!line.ends_with('\r') && state_ != State::kTrailers)
      throw bad_framing("has a line with no CR");
    end_line(std::string_view(line).substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
  }
}

void ChunkDecoder::end_line(std::string_view line) {
  if (state_ == State::kHeader) {
    begin_chunk(line);
  } else if (state_ == State::kDataEnd) {
    if (!line.empty()) throw bad_framing("has a chunk that is longer than it says");
    end_chunk();
    state_ = State::kHeader;
  } else {
    const size_t colon = line.find(':');
    if (++trailer_lines_ > kMostTrailerLines || (!line.empty() && colon == std::string_view::npos))
      throw Fault(400, "MalformedTrailerError", "What follows the last chunk is not a trailer.");
    if (!line.empty())
      trailers_[lower_case(line.substr(0, colon))] = s3::trimmed(line.substr(colon + 1));
  }
}

void ChunkDecoder::begin_chunk(std::string_view header) {
  const auto [end, problem] = std::from_chars(header.begin(), header.end(), left_, 16);
  const std::string_view rest(end, header.end());
  if (problem != std::errc() || (!rest.empty() && !rest.starts_with(';')))
    throw bad_framing("has a chunk with no size");
  signature_ = rest.starts_with(kSignatureMark) ? rest.substr(kSignatureMark.size()) : "";
  state_ = left_ > 0 ? State::kData : State::kTrailers;
  if (left_ == 0) end_chunk();
}

void ChunkDecoder::end_chunk() {
  if (chain_) chain_->check_chunk(hasher_.finish(), signature_);
}

Headers ChunkDecoder::finish() {
  if (state_ != State::kTrailers) throw bad_framing("has no last chunk");
  if (!line_.empty()) end_line(s3::trimmed(line_));
  const auto signature = trailers_.extract("x-amz-trailer-signature");
  if (chain_ && !trailers_.empty()) {
    for (const auto& [name, value] : trailers_) hasher_.update(fmt::format("{}:{}\n", name, value));
    chain_->check_trailers(hasher_.finish(), signature ? signature.mapped() : "");
  }
  return std::move(trailers_);
}

}  // namespace headrace::s3_gateway
