// One request in libcurl's hands. Only the client uses this.
#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>

#include "net/http_client.h"

namespace headrace {

// Keeps connections open between the transfers of one thread at a time. The process has one pool
// of them, so that its descriptors are bounded however many services it uses.
class Session {
 public:
  // One that last served `origin`, if there is one.
  explicit Session(std::string origin);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  CURLM* multi() const { return multi_; }

 private:
  std::string origin_;
  CURLM* multi_;
};

// Dropping it before it is done closes its connection.
class Transfer {
 public:
  // With `is_spare`, the body is kept apart until `finish`, and the request's `into` left alone.
  Transfer(const Session& session, const HttpOptions& options, const Request& request,
           const Url& url, bool is_spare);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  bool is(const CURL* handle) const { return handle == easy_.get(); }
  Duration age() const { return since(start_); }
  Duration until_first_byte() const;
  // Since a byte last moved.
  Duration silence();

  // Says how it ended.
  const Response& settle(CURLcode result);
  // No other transfer of the request may be running.
  Response finish();

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(easy_.get(), option, value);
  }
  void set_connection(const HttpOptions& options, const Url& url);
  void set_message();
  size_t take_header(std::string_view line);
  size_t take_body(std::string_view bytes);

  CURLM* multi_;
  const Request& request_;
  std::string server_;
  std::string spare_;
  std::span<char> into_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  Response response_;
  bool is_overlong_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point moved_at_ = start_;
  Clock::time_point first_byte_at_ = start_;
  curl_off_t sent_bytes_ = 0;
};

}  // namespace headrace
