#include "net/response_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace headrace {
namespace {

using enum Setback::Kind;

constexpr size_t kMostHeaderBytes = 64 * kKiB;
constexpr int kMostInterimAnswers = 8;
// Enough for a small answer, and little of a large one to copy.
constexpr size_t kHeadReadBytes = 8 * kKiB;
constexpr size_t kBodyReadBytes = 64 * kKiB;

[[noreturn]] void refuse_plain_http() {
  throw Setback(kRefused, "it speaks only TLS, so its address should start with https://");
}

}  // namespace

ResponseReader::ResponseReader(DirectConnection& connection, const Request& request,
                               uint64_t most_body_bytes)
    : connection_(connection),
      request_(request),
      most_body_bytes_(most_body_bytes),
      parser_(MessageParser::Kind::kResponse, kMostHeaderBytes) {}

Response ResponseReader::read() {
  try {
    const auto start = Clock::now();
    MessageHead head = read_head();
    for (int count = 0; head.status < 200; ++count) {
      if (count == kMostInterimAnswers) throw Setback(kRefused, "it gives no final answer");
      head = read_head();
    }
    response_ = {
        .status = head.status, .headers = std::move(head.headers), .until_head = since(start)};
    if (head.status == 426 && response_.header("upgrade").starts_with("TLS/")) refuse_plain_http();
    if (response_.ok()) into_ = request_.into;
    if (request_.method == "HEAD" || head.status == 204 || head.status == 304) {
      read_sized(0);
    } else if (head.is_chunked) {
      read_chunks();
    } else if (head.length) {
      read_sized(*head.length);
    } else {
      read_to_end();
    }
    is_reusable_ =
        head.keeps_alive && !is_overlong() && unread_.empty() && !connection_.has_input();
    return std::move(response_);
  } catch (const Refusal& refusal) {
    throw Setback(kRefused,
                  fmt::format("its answer is not understood: {}",
                              refusal.status() == 505 ? "it is not HTTP/1" : refusal.what()));
  }
}

MessageHead ResponseReader::read_head() {
  for (;;) {
    if (unread_.starts_with(kTlsAlert)) refuse_plain_http();
    if (std::optional<MessageHead> head = parser_.take_head(unread_)) return std::move(*head);
    if (!receive(kHeadReadBytes)) {
      throw Setback(kCut, unread_.empty() ? "it gave no answer" : "its answer was cut short");
    }
  }
}

void ResponseReader::read_sized(uint64_t length) {
  std::span<char> out = into_.first(std::min<uint64_t>(into_.size(), length));
  if (into_.empty()) {
    check_body_size(length);
    response_.body.resize(length);
    out = response_.body;
  } else {
    response_.received = std::min<uint64_t>(length, into_.size() + 1);
  }
  const size_t early = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(early);
  connection_.receive_all(out.subspan(early));
}

void ResponseReader::read_chunks() {
  while (!parser_.take_chunks(unread_, [this](std::string_view bytes) { take(bytes); }) &&
         !is_overlong()) {
    if (!receive(kBodyReadBytes)) throw Setback(kCut, "its answer was cut short");
  }
}

void ResponseReader::read_to_end() {
  take(std::exchange(unread_, {}));
  while (!is_overlong() && receive(kBodyReadBytes)) take(std::exchange(unread_, {}));
}

bool ResponseReader::receive(size_t most_bytes) {
  const size_t kept = unread_.size();
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  if (buffer_.size() < kept + most_bytes) buffer_.resize(kept + most_bytes);
  const size_t size = connection_.receive({buffer_.data() + kept, most_bytes});
  unread_ = {buffer_.data(), kept + size};
  return size > 0;
}

void ResponseReader::take(std::string_view bytes) {
  if (into_.empty()) {
    check_body_size(response_.body.size() + bytes.size());
    response_.body += bytes;
  } else if (!is_overlong()) {
    const std::span<char> room = into_.subspan(response_.received);
    bytes.copy(room.data(), room.size());
    response_.received += std::min(bytes.size(), room.size() + 1);
  }
}

void ResponseReader::check_body_size(uint64_t bytes) const {
  if (bytes <= most_body_bytes_) return;
  throw Setback(kRefused, fmt::format("its answer is over {}", format_size(most_body_bytes_)));
}

}  // namespace headrace
