#include "net/request_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace headrace {
namespace {

// It bounds what a connection holds beyond its request.
constexpr uint64_t kReadBytes = 16 * kKiB;
// No larger body is read before the handler has seen who sends it.
constexpr uint64_t kLargestUnstreamedBytes = 8 * kKiB;
constexpr size_t kKeptBufferBytes = 2 * kKiB;

}  // namespace

RequestReader::RequestReader(const ServerOptions& options)
    : parser_(MessageParser::Kind::kRequest, options.most_header_bytes),
      most_body_bytes_(options.most_body_bytes),
      may_stream_(options.streams_bodies) {}

uint64_t RequestReader::wanted() const {
  return length_ > request_.body.size() ? length_ - request_.body.size() : kReadBytes;
}

void RequestReader::add(std::string_view bytes) {
  if (!streams_ && input_.empty() && request_.body.size() + bytes.size() <= length_) {
    request_.body += bytes;
  } else {
    input_ += bytes;
  }
}

bool RequestReader::read_head() {
  manner_ = {};
  std::string_view rest = input_;
  // Some clients send an empty line after a body.
  while (rest.starts_with("\r\n")) rest.remove_prefix(2);
  std::optional<MessageHead> head;
  if (rest != "\r") head = parser_.take_head(rest);
  keep(rest);
  if (!head) return false;

  manner_ = {.is_head = head->method == "HEAD",
             .is_http_1_0 = head->is_http_1_0,
             .keeps_alive = head->keeps_alive};
  request_ = {.method = std::move(head->method),
              .target = std::move(head->target),
              .headers = std::move(head->headers)};
  is_chunked_ = head->is_chunked;
  length_ = head->length.value_or(0);
  streams_ = may_stream_ && (is_chunked_ || length_ > kLargestUnstreamedBytes);
  if (!streams_) check_body_size(length_);
  const std::string_view expectation = manner_.is_http_1_0 ? "" : request_.header("expect");
  expects_continue_ = !expectation.empty();
  if (expects_continue_ && lower_case(expectation) != "100-continue") {
    throw Refusal(417, "the only expectation that can be met is 100-continue");
  }
  return true;
}

bool RequestReader::read_body() {
  std::string& body = request_.body;
  std::string_view rest = input_;
  bool is_whole = false;
  if (is_chunked_) {
    is_whole = parser_.take_chunks(rest, [this, &body](std::string_view bytes) {
      check_body_size(body.size() + bytes.size());
      body += bytes;
    });
  } else {
    if (body.capacity() < length_) body.reserve(length_);
    const std::string_view bytes = rest.substr(0, length_ - body.size());
    body += bytes;
    rest.remove_prefix(bytes.size());
    is_whole = body.size() == length_;
  }
  keep(rest);
  return is_whole;
}

Incoming RequestReader::take() {
  if (is_chunked_) request_.body.shrink_to_fit();
  if (!streams_) length_ = 0;
  return std::exchange(request_, {});
}

size_t RequestReader::stream_to(std::span<char> out) {
  std::string_view rest = std::string_view(input_).substr(0, out.size());
  const size_t offered = rest.size();
  size_t count = 0;
  if (is_chunked_) {
    is_chunked_ = !parser_.take_chunks(rest, [&](std::string_view bytes) {
      count += bytes.copy(out.data() + count, bytes.size());
    });
  } else {
    count = rest.copy(out.data(), length_);
    rest.remove_prefix(count);
    length_ -= count;
  }
  keep(std::string_view(input_).substr(offered - rest.size()));
  return count;
}

void RequestReader::keep(std::string_view rest) {
  input_.erase(0, input_.size() - rest.size());
  if (input_.empty() && input_.capacity() > kKeptBufferBytes) input_.shrink_to_fit();
}

void RequestReader::check_body_size(uint64_t bytes) const {
  if (bytes <= most_body_bytes_) return;
  throw Refusal(413, fmt::format("the body is over {}", format_size(most_body_bytes_)));
}

std::string_view Incoming::header(std::string_view name) const { return value_in(headers, name); }

}  // namespace headrace
