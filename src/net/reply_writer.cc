#include "net/reply_writer.h"

#include <strings.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "base/error.h"

namespace headrace {
namespace {

constexpr uint64_t kShareBytes = 2 * kMiB;

bool is_same_word(std::string_view text, std::string_view word) {
  return text.size() == word.size() && ::strncasecmp(text.data(), word.data(), word.size()) == 0;
}

const std::string& date_line() {
  thread_local std::time_t written_at = -1;
  thread_local std::string line;
  if (const std::time_t now = std::time(nullptr); std::exchange(written_at, now) != now)
    line = fmt::format("Date: {}\r\n", format_http_date(now));
  return line;
}

bool is_sendable(const Reply& reply) {
  return reply.status >= 200 && reply.status < 600 &&
         reply.file.range.begin <= reply.file.range.end &&
         std::ranges::all_of(
             reply.headers,
             [](const auto& header) {
               return is_token(header.first) && !has_line_break(header.second);
             });
}

bool can_have_body(int status) { return status != 204 && status != 304; }

}  // namespace

Reply plain_reply(int status, std::string_view why) {
  return {.status = status,
          .headers = {{"Content-Type", "text/plain; charset=utf-8"}},
          .body = fmt::format("{}\n", why)};
}

ReplyWriter::ReplyWriter() : head_("HTTP/1.1 100 Continue\r\n\r\n") {}

ReplyWriter::ReplyWriter(Reply reply, const Manner& manner) : keeps_alive_(manner.keeps_alive) {
  if (!is_sendable(reply)) reply = plain_reply(500, "the answer is not valid HTTP");
  write_head(reply, manner);
  if (manner.is_head || !can_have_body(reply.status)) return;
  body_ = std::move(reply.body);
  file_ = std::move(reply.file);
  rest_bytes_ = reply.rest_bytes;
  write_rest_ = std::move(reply.write_rest);
}

void ReplyWriter::ask(std::function<void(ReplyPiece)> give) {
  head_.clear();
  std::string().swap(body_);
  lent_ = {};
  file_ = {};
  sent_ = 0;
  write_rest_(std::move(give));
}

bool ReplyWriter::add(ReplyPiece piece) {
  if (piece.size() == 0 || piece.size() > rest_bytes_) return false;
  rest_bytes_ -= piece.size();
  lent_ = piece.bytes;
  file_ = std::move(piece.file);
  return true;
}

void ReplyWriter::write_head(const Reply& reply, const Manner& manner) {
  const auto add = [this](const auto&... pieces) { (head_.append(pieces), ...); };
  head_.reserve(256);
  add("HTTP/1.1 ", std::to_string(reply.status), " ", reason_phrase(reply.status), "\r\n");
  std::string length =
      std::to_string(reply.body.size() + reply.file.range.size() + reply.rest_bytes);
  bool has_date = false;
  for (const auto& [name, value] : reply.headers) {
    if (is_same_word(name, "content-length")) {
      if (manner.is_head && length == "0") length = value;
    } else if (is_same_word(name, "connection")) {
      if (is_same_word(value, "close")) keeps_alive_ = false;
    } else if (!is_same_word(name, "transfer-encoding")) {
      has_date = has_date || is_same_word(name, "date");
      add(name, ": ", value, "\r\n");
    }
  }
  if (!has_date) add(date_line());
  if (can_have_body(reply.status)) add("Content-Length: ", length, "\r\n");
  if (!keeps_alive_) add("Connection: close\r\n");
  if (keeps_alive_ && manner.is_http_1_0) add("Connection: keep-alive\r\n");
  add("\r\n");
}

std::pair<std::string_view, std::string_view> ReplyWriter::unsent_text() const {
  const uint64_t of_head = std::min<uint64_t>(sent_, head_.size());
  const uint64_t of_body = std::min<uint64_t>(sent_ - of_head, body().size());
  return {std::string_view(head_).substr(of_head), body().substr(of_body)};
}

Interval ReplyWriter::unsent_file() const {
  return {file_.range.begin + (std::max(sent_, text_bytes()) - text_bytes()), file_.range.end};
}

Moved ReplyWriter::send_some(int socket) {
  const Interval range = unsent_file();
  if (sent_ < text_bytes()) {
    const auto [head, text] = unsent_text();
    const Moved moved =
        send_to(socket, head, text.substr(0, kShareBytes), range.size() > 0 ? MSG_MORE : 0);
    sent_ += moved.bytes;
    return moved;
  }
  auto offset = static_cast<off_t>(range.begin);
  const ssize_t sent =
      ::sendfile(socket, file_.descriptor, &offset, std::min(range.size(), kShareBytes));
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return {.state = Moved::State::kNeedsWrite};
  if (sent <= 0) return {.state = Moved::State::kFailed};
  sent_ += sent;
  return {.bytes = static_cast<size_t>(sent)};
}

// What the socket does not take is gathered again later, so a slow client holds no buffer of ours.
Moved ReplyWriter::send_some(TlsSession& tls, std::span<char> scratch) {
  const auto [head, text] = unsent_text();
  size_t size = head.copy(scratch.data(), scratch.size());
  size += text.copy(scratch.data() + size, scratch.size() - size);
  const Interval range = unsent_file();
  if (const uint64_t wanted = std::min(range.size(), scratch.size() - size); wanted > 0) {
    const ssize_t got =
        ::pread(file_.descriptor, scratch.data() + size, wanted, static_cast<off_t>(range.begin));
    size += std::max<ssize_t>(got, 0);
  }
  if (size == 0) return {.state = Moved::State::kFailed};
  for (size_t at = 0; at < size;) {
    Moved moved = tls.write({scratch.data() + at, size - at});
    if (!moved.is_done()) {
      moved.bytes = at;
      return moved;
    }
    at += moved.bytes;
    sent_ += moved.bytes;
  }
  return {.bytes = size};
}

}  // namespace headrace
