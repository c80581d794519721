#include "net/http_client.h"

#include <algorithm>
#include <list>

#include "base/error.h"
#include "base/meter.h"
#include "base/settings.h"
#include "net/hedging.h"
#include "net/retry.h"
#include "net/throttle.h"
#include "net/transfer.h"

namespace headrace {
namespace {

constexpr unsigned kMostCopies = 3;
constexpr int kPollMs = 20;
// A service that has never answered is more likely dead than slow.
constexpr Duration kFirstSilence = std::chrono::seconds(10);

// Hashes of the origins that have answered. A forked child makes new clients, and inherits this.
std::atomic<size_t>& place_among_answered(size_t hash) {
  static std::array<std::atomic<size_t>, 1024> answered;
  return answered[hash % answered.size()];
}

// A request and its hedges. The first good answer wins.
class Race {
 public:
  Race(const HttpOptions& options, const Request& request, const Url& url, Hedging& hedging)
      : options_(options),
        request_(request),
        url_(url),
        hedging_(hedging),
        limits_(hedging.limits_for(request.into.size())),
        session_(url.origin()) {}

  Response run(Duration silence_timeout, const Throttle& throttle) {
    start();
    while (true) {
      int count = 0;
      curl_multi_perform(session_.multi(), &count);
      while (const CURLMsg* message = curl_multi_info_read(session_.multi(), &count)) {
        const auto ended = std::ranges::find_if(
            running_, [message](const Transfer& t) { return t.is(message->easy_handle); });
        if (settles(ended, message->data.result)) return ended->finish();
      }
      const auto oldest = running_.begin();
      if (oldest->silence() > silence_timeout && settles(oldest, CURLE_OPERATION_TIMEDOUT)) {
        return oldest->finish();
      }
      if (request_.hedged && copies_ < kMostCopies && are_slow_but(running_.end()) &&
          !throttle.is_holding_back() && hedging_.take_permit()) {
        ++http_counters().hedges;
        Meter::note(Meter::kHedge);
        start();
      }
      if (since(checked_at_) >= kInterruptInterval / 2) {
        check_interrupt();
        checked_at_ = Clock::now();
      }
      curl_multi_poll(session_.multi(), nullptr, 0, kPollMs, nullptr);
    }
  }

 private:
  using Running = std::list<Transfer>;

  void start() {
    ++http_counters().requests;
    Meter::note(Meter::kRequest);
    running_.emplace_back(session_, options_, request_, url_, copies_++ > 0);
  }

  bool are_slow_but(Running::iterator excepted) {
    for (auto one = running_.begin(); one != running_.end(); ++one) {
      if (one != excepted && one->silence() < limits_.silence && one->age() < limits_.total) {
        return false;
      }
    }
    return true;
  }

  // Whether this is the request's answer; if so, the other transfers are dropped.
  bool settles(Running::iterator ended, CURLcode result) {
    const Response& response = ended->settle(result);
    if (response.status == 429) Meter::note(Meter::kThrottled);
    if (response.status / 100 == 5) Meter::note(Meter::kServerError);
    if (is_transient(response) && !are_slow_but(ended)) {
      running_.erase(ended);
      return false;
    }
    if (request_.hedged && response.status != 0 && !is_transient(response)) {
      hedging_.record(ended->until_first_byte(), ended->age() - ended->until_first_byte(),
                      response.received);
    }
    running_.remove_if([&ended](const Transfer& other) { return &other != &*ended; });
    return true;
  }

  const HttpOptions& options_;
  const Request& request_;
  const Url& url_;
  Hedging& hedging_;
  Hedging::Limits limits_;
  Session session_;
  Running running_;
  unsigned copies_ = 0;
  Clock::time_point checked_at_ = Clock::now();
};

}  // namespace

HttpOptions HttpOptions::from_environment() {
  HttpOptions options;
  if (const auto text = environment("HEADRACE_TIMEOUT")) {
    options.silence_timeout = parse_duration("HEADRACE_TIMEOUT", *text);
    if (options.silence_timeout < std::chrono::milliseconds(100)) {
      throw Error(Code::kUsage, "HEADRACE_TIMEOUT must be at least 100ms");
    }
    options.connect_timeout = std::max(options.connect_timeout, options.silence_timeout / 10);
  }
  if (const auto text = environment("HEADRACE_PATIENCE")) {
    options.patience = parse_duration("HEADRACE_PATIENCE", *text);
  }
  options.ca_file = environment("SSL_CERT_FILE").value_or("");
  return options;
}

HttpCounters& http_counters() {
  static HttpCounters counters;
  return counters;
}

struct HttpClient::Parts {
  explicit Parts(unsigned most_requests) : throttle(most_requests) {}

  Throttle throttle;
  Hedging hedging;
};

HttpClient::HttpClient(HttpOptions options)
    : options_(std::move(options)), parts_(std::make_unique<Parts>(options_.most_requests)) {}

HttpClient::~HttpClient() = default;

Response HttpClient::send(const Request& request) {
  const std::optional<Url> url = parse_url(request.url);
  if (!url) {
    return {.failure = Response::Failure::kRefused, .problem = "its address is not an HTTP URL"};
  }
  const size_t origin = std::hash<std::string>()(url->origin());
  if (place_among_answered(origin) == origin) has_worked_ = true;
  const Duration silence_timeout =
      has_worked_ ? options_.silence_timeout : std::min(options_.silence_timeout, kFirstSilence);
  const uint64_t turn = parts_->throttle.enter();
  Response response;
  try {
    response =
        Race(options_, request, *url, parts_->hedging).run(silence_timeout, parts_->throttle);
  } catch (...) {
    parts_->throttle.leave(turn, false);
    throw;
  }
  const bool throttled = response.status == 429 || response.status == 503;
  if (throttled) ++http_counters().throttled;
  parts_->throttle.leave(turn, throttled);
  // Being told to slow down shows that the address is right.
  if (throttled || (response.status != 0 && !is_transient(response))) {
    has_worked_ = true;
    place_among_answered(origin) = origin;
  }
  return response;
}

}  // namespace headrace
