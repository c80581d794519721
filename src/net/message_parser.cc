#include "net/message_parser.h"

// Beast asserts, wrongly, that an empty chunked body does not arrive in pieces.
#define BOOST_DISABLE_ASSERTS

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <charconv>

#include "base/text.h"

namespace headrace {
namespace {

namespace http = boost::beast::http;
using Failure = boost::beast::error_code;
using Text = boost::beast::string_view;

// A header costs far more as an entry of the map than as text.
constexpr size_t kMostHeaders = 256;

std::string_view view_of(Text text) { return {text.data(), text.size()}; }

Refusal refusal_for(const Failure& failure) {
  if (failure == http::error::bad_version) return {505, "only HTTP/1.1 and HTTP/1.0 are spoken"};
  return {400, "this is not valid HTTP: " + failure.message()};
}

template <bool IsRequest>
class Grammar final : public http::basic_parser<IsRequest> {
 public:
  Grammar() {
    this->header_limit(std::numeric_limits<uint32_t>::max());
    this->body_limit(kNever);
  }

  MessageHead read_head(std::string_view text) {
    Failure failure;
    this->put(boost::asio::const_buffer(text.data(), text.size()), failure);
    if (failure) throw refusal_for(failure);
    head_.keeps_alive = this->keep_alive();
    head_.is_chunked = this->chunked();
    return std::move(head_);
  }

  bool read_chunks(std::string_view& input, const std::function<void(std::string_view)>& take,
                   size_t most_line_bytes) {
    take_ = &take;
    while (!this->is_done() && !input.empty()) {
      Failure failure;
      const size_t size = std::min(input.size(), most_line_bytes);
      const size_t used = this->put(boost::asio::const_buffer(input.data(), size), failure);
      input.remove_prefix(used);
      if (failure == http::error::need_more) {
        if (size < most_line_bytes) break;
        throw Refusal(431, fmt::format("a chunk's header or the trailers are over {}",
                                       format_size(most_line_bytes)));
      }
      if (failure) throw refusal_for(failure);
    }
    return this->is_done();
  }

 protected:
  void on_request_impl(http::verb, Text method, Text target, int version, Failure&) override {
    head_.method = view_of(method);
    head_.target = view_of(target);
    head_.is_http_1_0 = version == 10;
  }

  void on_response_impl(int status, Text, int version, Failure&) override {
    head_.status = status;
    head_.is_http_1_0 = version == 10;
  }

  void on_field_impl(http::field, Text name, Text value, Failure&) override {
    if (this->is_header_done()) return;
    if (head_.headers.size() == kMostHeaders) {
      throw Refusal(431, fmt::format("there are over {} headers", kMostHeaders));
    }
    const auto [entry, is_new] = head_.headers.try_emplace(lower_case(view_of(name)));
    if (!is_new) entry->second += ',';
    entry->second += view_of(value);
  }

  size_t on_chunk_body_impl(uint64_t, Text bytes, Failure&) override {
    (*take_)(view_of(bytes));
    return bytes.size();
  }

  void on_header_impl(Failure&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Failure&) override {}
  size_t on_body_impl(Text, Failure&) override { return 0; }
  void on_chunk_header_impl(uint64_t, Text, Failure&) override {}
  void on_finish_impl(Failure&) override {}

 private:
  MessageHead head_;
  const std::function<void(std::string_view)>* take_ = nullptr;
};

// Releases of Beast differ in what they let pass here, so the rules are ours.
void settle_framing(MessageHead& head) {
  const auto length = head.headers.find("content-length");
  if (const auto coding = head.headers.find("transfer-encoding"); coding != head.headers.end()) {
    if (length != head.headers.end()) {
      throw Refusal(400, "Content-Length and Transfer-Encoding are both given");
    }
    if (head.is_http_1_0) throw Refusal(400, "HTTP/1.0 has no Transfer-Encoding");
    if (lower_case(coding->second) != "chunked" || !head.is_chunked) {
      throw Refusal(501, "the only Transfer-Encoding that is understood is chunked");
    }
  } else if (length != head.headers.end()) {
    const std::string_view digits = length->second;
    const auto [end, problem] =
        std::from_chars(digits.begin(), digits.end(), head.length.emplace());
    if (problem != std::errc() || end != digits.end()) {
      throw Refusal(400, "Content-Length is not one number");
    }
  }
}

}  // namespace

struct MessageParser::Parts {
  // The size of the head, or 0 if it is not whole. No byte is looked at twice.
  size_t find_end(std::string_view input) {
    const std::string_view allowed = input.substr(0, most_header_bytes);
    if (!allowed.empty() && !is_token(allowed.substr(0, 1))) throw Refusal(400, "this is not HTTP");
    for (size_t at = allowed.find('\n', searched); at != std::string_view::npos;
         at = allowed.find('\n', at + 1)) {
      if (allowed[at - 1] != '\r') throw Refusal(400, "a line does not end with CR LF");
      if (allowed[line] == ' ' || allowed[line] == '\t') throw Refusal(400, "a line is folded");
      if (at == line + 1) {
        line = searched = 0;
        return at + 1;
      }
      line = at + 1;
    }
    searched = allowed.size();
    if (searched < most_header_bytes) return 0;
    throw Refusal(431, fmt::format("the header is over {}", format_size(most_header_bytes)));
  }

  Kind kind;
  size_t most_header_bytes;
  size_t line = 0;  // Where the unfinished one starts.
  size_t searched = 0;
  std::optional<Grammar<true>> request;
  std::optional<Grammar<false>> response;
};

MessageParser::MessageParser(Kind kind, size_t most_header_bytes)
    : parts_(std::make_unique<Parts>()) {
  parts_->kind = kind;
  parts_->most_header_bytes = most_header_bytes;
}

MessageParser::~MessageParser() = default;

std::optional<MessageHead> MessageParser::take_head(std::string_view& input) {
  const std::string_view text = input.substr(0, parts_->find_end(input));
  if (text.empty()) return std::nullopt;
  MessageHead head = parts_->kind == Kind::kRequest ? parts_->request.emplace().read_head(text)
                                                    : parts_->response.emplace().read_head(text);
  settle_framing(head);
  input.remove_prefix(text.size());
  return head;
}

bool MessageParser::take_chunks(std::string_view& input,
                                const std::function<void(std::string_view)>& take) {
  const size_t most = parts_->most_header_bytes;
  if (parts_->request) return parts_->request->read_chunks(input, take, most);
  return parts_->response && parts_->response->read_chunks(input, take, most);
}

std::string_view reason_phrase(int status) {
  const http::status known = http::int_to_status(status);
  return known == http::status::unknown ? "Unknown" : view_of(http::obsolete_reason(known));
}

}  // namespace headrace
