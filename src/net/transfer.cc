#include "net/transfer.h"

#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <list>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace headrace {
namespace {

constexpr size_t kLongestBodyBytes = 256 * kMiB;
constexpr size_t kMostHeaders = 1024;

class SessionPool {
 public:
  // A forked child starts a new one: the old one's connections are its parent's.
  static SessionPool& of_this_process() {
    static std::atomic<SessionPool*> current{nullptr};
    SessionPool* pool = current;
    if (pool != nullptr && pool->generation_ == fork_generation()) return *pool;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    auto fresh = std::make_unique<SessionPool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  CURLM* take(const std::string& origin) {
    {
      const std::lock_guard lock(mutex_);
      const auto found = std::ranges::find(idle_, origin, &Idle::origin);
      if (found != idle_.end()) {
        CURLM* const multi = found->multi;
        idle_.erase(found);
        return multi;
      }
    }
    CURLM* const multi = curl_multi_init();
    if (multi == nullptr) throw std::bad_alloc();
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 1L);
    return multi;
  }

  void give_back(std::string origin, CURLM* multi) {
    std::unique_lock lock(mutex_);
    idle_.push_front({std::move(origin), multi, Clock::now()});
    if (idle_.size() <= kMostIdle && since(idle_.back().at) < kLongestIdle) return;
    CURLM* const oldest = idle_.back().multi;
    idle_.pop_back();
    lock.unlock();
    curl_multi_cleanup(oldest);
  }

 private:
  static constexpr size_t kMostIdle = 96;
  static constexpr std::chrono::seconds kLongestIdle{30};

  struct Idle {
    std::string origin;
    CURLM* multi;
    Clock::time_point at;
  };

  uint64_t generation_ = fork_generation();
  std::mutex mutex_;
  std::list<Idle> idle_;
};

curl_socket_t open_socket(void* /*user*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

bool has_folder_of_authorities() {
  const char* folder = curl_version_info(CURLVERSION_NOW)->capath;
  std::error_code failure;
  return folder != nullptr && !std::filesystem::is_empty(folder, failure) && !failure;
}

Response::Failure failure_of(CURLcode result, bool was_sent) {
  switch (result) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_NOT_BUILT_IN:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_AUTH_ERROR:
    case CURLE_WRITE_ERROR:
      return Response::Failure::kRefused;
    default:
      return was_sent ? Response::Failure::kBroken : Response::Failure::kUnreachable;
  }
}

}  // namespace

Session::Session(std::string origin)
    : origin_(std::move(origin)), multi_(SessionPool::of_this_process().take(origin_)) {}

Session::~Session() { SessionPool::of_this_process().give_back(std::move(origin_), multi_); }

Transfer::Transfer(const Session& session, const HttpOptions& options, const Request& request,
                   const Url& url, bool is_spare)
    : multi_(session.multi()),
      request_(request),
      server_(url.origin()),
      spare_(is_spare ? request.into.size() : 0, '\0'),
      into_(is_spare ? std::span<char>(spare_) : request.into),
      easy_(curl_easy_init(), curl_easy_cleanup) {
  if (!easy_) throw std::bad_alloc();
  set_connection(options, url);
  set_message();
  curl_multi_add_handle(multi_, easy_.get());
}

Transfer::~Transfer() { curl_multi_remove_handle(multi_, easy_.get()); }

void Transfer::set_connection(const HttpOptions& options, const Url& url) {
  static const bool has_authorities = has_folder_of_authorities();
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, detail_.data());
  set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_CONNECTTIMEOUT_MS, std::max<long>(options.connect_timeout.count() / 1000, 1));
  set(CURLOPT_BUFFERSIZE, static_cast<long>(std::clamp(into_.size(), 16 * kKiB, 120 * kKiB)));
  if (!options.use_proxy || url.is_loopback()) set(CURLOPT_PROXY, "");
  if (!options.ca_file.empty()) {
    set(CURLOPT_CAINFO, options.ca_file.c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  } else if (has_authorities) {
    // The folder is searched for one certificate; the bundle would be parsed for each connection.
    set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
  }
  if (request_.negotiate) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
    set(CURLOPT_USERPWD, ":");
  }
}

void Transfer::set_message() {
  set(CURLOPT_URL, request_.url.c_str());
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_USERAGENT, "headrace");
  set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
  if (request_.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (request_.method == "PUT" || request_.method == "POST" || !request_.body.empty()) {
    set(CURLOPT_POSTFIELDS, request_.body.empty() ? "" : request_.body.data());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    set(CURLOPT_UPLOAD_BUFFERSIZE, static_cast<long>(120 * kKiB));
  }
  const auto add = [this](const std::string& line) {
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      throw Error(Code::kInvalid, "{}: the header {} would hold a line break", server_,
                  quote(line.substr(0, line.find(':'))));
    }
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  };
  for (const auto& [name, value] : request_.headers) {
    add(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
  }
  for (const std::string name : {"accept", "content-type", "expect"}) {  // libcurl's own.
    if (!request_.headers.contains(name)) add(name + ":");
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_HEADERDATA, this);
  set(
      CURLOPT_HEADERFUNCTION, +[](char* bytes, size_t /*one*/, size_t size, Transfer* self) {
        return self->take_header({bytes, size});
      });
  set(CURLOPT_WRITEDATA, this);
  set(
      CURLOPT_WRITEFUNCTION, +[](char* bytes, size_t /*one*/, size_t size, Transfer* self) {
        return self->take_body({bytes, size});
      });
}

size_t Transfer::take_header(std::string_view line) {
  moved_at_ = Clock::now();
  if (line.starts_with("HTTP/")) {  // A challenge or a proxy's answer may have come before.
    first_byte_at_ = moved_at_;
    response_ = {};
    std::from_chars(line.begin() + (line.find(' ') + 1), line.end(), response_.status);
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    if (response_.headers.size() == kMostHeaders) return 0;
    std::string_view value = line.substr(colon + 1);
    value.remove_prefix(std::min(value.find_first_not_of(" \t"), value.size()));
    value = value.substr(0, value.find_last_not_of(" \t\r\n") + 1);
    std::string& known = response_.headers[lower_case(line.substr(0, colon))];
    known.append(known.empty() ? "" : ",").append(value);
  }
  return line.size();
}

size_t Transfer::take_body(std::string_view bytes) {
  moved_at_ = Clock::now();
  if (into_.empty() || !response_.ok()) {
    return response_.body.append(bytes).size() <= kLongestBodyBytes ? bytes.size() : 0;
  }
  const size_t fitting = std::min<uint64_t>(bytes.size(), into_.size() - response_.received);
  std::copy_n(bytes.data(), fitting, into_.data() + response_.received);
  is_overlong_ = fitting < bytes.size();
  response_.received += fitting + (is_overlong_ ? 1 : 0);
  return fitting;
}

Duration Transfer::until_first_byte() const {
  return std::chrono::duration_cast<Duration>(first_byte_at_ - start_);
}

Duration Transfer::silence() {
  curl_off_t sent = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_SIZE_UPLOAD_T, &sent);
  if (std::exchange(sent_bytes_, sent) != sent) moved_at_ = Clock::now();
  return since(moved_at_);
}

const Response& Transfer::settle(CURLcode result) {
  if (result == CURLE_OK || is_overlong_) return response_;
  long request_bytes = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_REQUEST_SIZE, &request_bytes);
  const Response::Failure failure = failure_of(result, request_bytes > 0);
  std::string detail = detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(result);
  if (result == CURLE_OPERATION_TIMEDOUT) {
    detail = fmt::format("nothing came for {:.1f} s", seconds_of(silence()));
  } else if (result == CURLE_COULDNT_CONNECT) {
    long number = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_OS_ERRNO, &number);
    if (number != 0) detail = std::generic_category().message(static_cast<int>(number));
  } else if (result == CURLE_WRITE_ERROR) {
    detail = "its answer is too long";
  }
  const char* what =
      failure == Response::Failure::kUnreachable ? "cannot be reached" : "broke off the connection";
  if (failure == Response::Failure::kRefused) what = "cannot be used";
  if (result == CURLE_OPERATION_TIMEDOUT && request_bytes > 0) what = "does not answer";
  response_ = {.failure = failure,
               .problem = fmt::format("the endpoint {} {}: {}", server_, what, detail)};
  return response_;
}

Response Transfer::finish() {
  if (!spare_.empty()) {
    std::copy_n(spare_.data(), std::min<uint64_t>(response_.received, spare_.size()),
                request_.into.data());
  }
  return std::move(response_);
}

}  // namespace headrace
