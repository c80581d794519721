#include "store/webhdfs/identity.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/json.h"
#include "base/settings.h"
#include "base/text.h"
#include "store/directory_store.h"
#include "store/place.h"
#include "store/webhdfs/token_file.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;

// Enough for a challenge, a token that has expired, and a gateway that takes none.
constexpr unsigned kMostRefusals = 5;

std::string login_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 * kKiB> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : environment("USER").value_or("");
}

Fault no_ticket(const std::string& origin) {
  return {
      Kind::kChallenge, origin + " wants Kerberos, and there is no valid ticket for it",
      "run `kinit`, or set HADOOP_TOKEN_FILE_LOCATION; name the host as its HTTP/ principal does"};
}

std::string read_token_file(const std::string& path) {
  try {
    return Place{make_directory_store(), path}.read(16 * kMiB);
  } catch (const Error& problem) {  // A kNotFound would be taken for the place's.
    throw Error(Code::kIo, "HADOOP_TOKEN_FILE_LOCATION: {}", problem.what());
  }
}

std::string token_from(const Response& response) {
  try {
    return percent_encode(Field::parse(response.body, "", Code::kIo)["Token"]["urlString"].text());
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

Identity::Identity(const std::string& user, std::vector<std::string> hosts)
    : user_(user.empty() ? environment("HADOOP_USER_NAME").value_or("") : user),
      hosts_(std::move(hosts)),
      token_variable_(environment("HEADRACE_HDFS_TOKEN").value_or("")),
      token_file_(environment("HADOOP_TOKEN_FILE_LOCATION").value_or("")) {
  if (user_.empty()) user_ = login_name();
  std::error_code ignored;
  if (!token_file_.empty()) token_file_ = std::filesystem::absolute(token_file_, ignored);
}

Fault Identity::sign(Request& request, const std::string& origin, HttpClient& http) {
  std::unique_lock lock(mutex_);
  while (proof_ == Proof::kOwnToken && token_.empty()) {
    lock.unlock();
    if (Fault fault = fetch_token(origin, http)) return fault;
    lock.lock();
  }
  if (proof_ == Proof::kName) {
    if (!user_.empty()) request.url += "&user.name=" + percent_encode(user_);
  } else if (proof_ != Proof::kTicket) {
    request.url += "&delegation=" + token_;
  } else if (cookies_.contains(origin)) {
    request.headers["cookie"] = cookies_[origin];
  } else {
    request.negotiate = true;
  }
  return {};
}

bool Identity::needs_token() {
  const std::lock_guard lock(mutex_);
  return proof_ == Proof::kOwnToken && token_.empty();
}

Fault Identity::fetch_token(const std::string& origin, HttpClient& http) {
  std::unique_lock turn(fetching_, std::defer_lock);
  while (!turn.try_lock()) sleep_interruptibly(kInterruptInterval / 8);
  if (!needs_token()) return {};
  const Request request{.url = origin + "/webhdfs/v1/?op=GETDELEGATIONTOKEN", .negotiate = true};
  const Response response = http.send(request);
  Fault fault = fault_of(request, response);
  if (fault.kind == Kind::kChallenge) {
    fault = no_ticket(origin);
    // In mid-run the KDC may be down, or the ticket about to be renewed.
    if (has_had_token_) fault.kind = Kind::kBusy;
  }
  // A name node in safe mode makes no tokens, and is waited for.
  if (fault.may_pass() || fault.kind == Kind::kChallenge || fault.kind == Kind::kUnusable) {
    return fault;
  }
  if (fault.kind == Kind::kNotWebHdfs && has_had_token_) return fault;
  const std::lock_guard lock(mutex_);
  token_ = token_from(response);
  if (token_.empty() && fault.kind == Kind::kDenied) return fault;
  if (token_.empty()) proof_ = Proof::kTicket;
  has_had_token_ = !token_.empty();
  return {};
}

void Identity::remember(const std::string& origin, const Request& request,
                        const Response& response) {
  if (!request.negotiate || response.status >= 400) return;
  const std::string_view cookies = response.header("set-cookie");
  const size_t start = cookies.rfind("hadoop.auth=");
  if (start == std::string_view::npos) return;
  const std::lock_guard lock(mutex_);
  cookies_[origin] = cookies.substr(start, cookies.find(';', start) - start);
}

// Read anew each time, since whoever renews the file does not say so.
std::vector<std::string> Identity::given_tokens() const {
  if (!token_variable_.empty()) {
    const std::string token = token_variable_.substr(0, token_variable_.find_first_of(" \r\n"));
    return {percent_encode(percent_decode(token))};
  }
  if (token_file_.empty()) return {};
  const std::string bytes = read_token_file(token_file_);
  // A service is often an address or a logical name, which cannot be told from another cluster's.
  std::vector<std::string> all;
  std::vector<std::string> named;
  for (const Token& token : parse_token_file(bytes, token_file_)) {
    const std::string host = lower_case(token.service.substr(0, token.service.rfind(':')));
    all.push_back(token.text);
    if (std::ranges::find(hosts_, host) != hosts_.end()) named.push_back(token.text);
  }
  return named.empty() ? all : named;
}

bool Identity::take_given_token(const std::vector<std::string>& given, const Refusals& refusals) {
  const auto is_untried = [&](const std::string& text) { return !refusals.tokens.contains(text); };
  if (proof_ == Proof::kGivenToken && is_untried(token_)) return true;  // Another thread's choice.
  const auto found = std::ranges::find_if(given, is_untried);
  if (found == given.end()) return false;
  proof_ = Proof::kGivenToken;
  token_ = *found;
  return true;
}

bool Identity::recover(const std::string& origin, const Request& refused, Fault& fault,
                       Refusals& refusals) {
  const Interval value = find_parameter(refused.url, "delegation");
  const std::string token = refused.url.substr(value.begin, value.size());
  if (!token.empty()) refusals.tokens.insert(token);
  const std::vector<std::string> given = given_tokens();
  const std::lock_guard lock(mutex_);
  // A given token may be another user's than the ticket, so the one never stands in for the other.
  if (!given.empty() || proof_ == Proof::kGivenToken) {
    if (take_given_token(given, refusals) && ++refusals.count <= kMostRefusals + given.size()) {
      return true;
    }
    fault.hint = fmt::format("it comes from {}; `hdfs fetchdt` gets a new one",
                             token_variable_.empty() ? token_file_ : "HEADRACE_HDFS_TOKEN");
    return false;
  }
  if (refused.negotiate && fault.kind == Kind::kChallenge) {
    fault = no_ticket(origin);
    return false;
  }
  cookies_.erase(origin);
  if (proof_ == Proof::kName) {
    proof_ = Proof::kOwnToken;
  } else if (!token.empty() && token == token_) {
    token_.clear();
    // Some gateways also answer so to a token that has expired, so a second is tried first.
    if (fault.kind == Kind::kChallenge && refusals.tokens.size() > 1) proof_ = Proof::kTicket;
  }
  return ++refusals.count <= kMostRefusals;
}

}  // namespace headrace::webhdfs
