#include "store/s3/bucket.h"

#include <cstdlib>

#include "base/process.h"
#include "net/retry.h"
#include "store/s3/credential_chain.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

// The region, the clock and the keys may each be wrong, and a body be damaged on the way.
constexpr unsigned kMostCorrections = 5;
constexpr size_t kLongestKeyBytes = 1024;

HttpOptions http_options(const Config& config) {
  HttpOptions options = HttpOptions::from_environment();
  if (std::string file = config.ca_file(); !file.empty()) options.ca_file = std::move(file);
  return options;
}

std::string payload_hash(const Call& call) {
  if (call.body.empty()) return std::string(kEmptyPayload);
  return call.method == "PUT" ? std::string(kUnsignedPayload) : to_hex(sha256(call.body));
}

// Credentials know nothing of the place that needed them.
template <typename Action>
auto naming_key(const Call& call, const Action& action) {
  try {
    return action();
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
    // A missing token file must not pass for a missing object.
    throw Error(problem.code() == Code::kNotFound ? Code::kIo : problem.code(), "{}: cannot {}: {}",
                call.key, call.action, problem.what())
        .with_hint(problem.hint());
  }
}

}  // namespace

Bucket::Bucket(const std::string& name, const Config& config)
    : root_("s3://" + name),
      endpoint_(config, name),
      client_(http_options(config)),
      follows_region_(config.region().empty()),
      region_(follows_region_ ? kDefaultRegion : config.region()) {
  if (!config.is_unsigned()) {
    credentials_.emplace(credential_chain(config, client_.options()), client_.options().patience);
  }
  if (endpoint_.is_aws()) crc = Crc::kChecked;
}

Answer Bucket::send(const Call& call) {
  std::optional<Retry> retry;
  for (unsigned corrections = 0;;) {
    const Signing signing = signing_for(call);
    Answer answer = attempt(call, signing);
    if (answer.succeeded()) return answer;
    if (call.method == "HEAD") explain_head(call, signing, answer);
    if (answer.region.empty() && answer.code == "IllegalLocationConstraintException") {
      answer.region = ask_region(call, signing);
    }
    if (answer.is_worth_retrying()) {
      if (!retry) retry.emplace(client_, std::string(call.key), std::string(call.action));
      retry->wait(answer, answer.describe());
    } else if (++corrections > kMostCorrections || !learn(call, signing, answer)) {
      return answer;
    }
  }
}

Answer Bucket::require(const Call& call) {
  Answer answer = send(call);
  if (!answer.succeeded()) throw error(call, answer);
  return answer;
}

Error Bucket::error(const Call& call, const Answer& answer) const {
  return refusal(answer, call.key, call.action, region());
}

std::string_view Bucket::name_of(std::string_view key) const {
  if (!key.starts_with(root_) || (key.size() > root_.size() && key[root_.size()] != '/')) {
    throw Error(Code::kUsage, "{}: is not in {}", key, root_);
  }
  return key.substr(std::min(key.size(), root_.size() + 1));
}

int64_t Bucket::server_time_ms() const { return now_ms() + skew_ms_; }

std::string Bucket::region() const {
  const std::lock_guard lock(mutex_);
  return region_;
}

Bucket::Signing Bucket::signing_for(const Call& call) {
  Signing signing{.region = region(), .skew_ms = skew_ms_};
  if (credentials_) {
    signing.keys = naming_key(call, [this] { return credentials_->get(server_time_ms()); });
  }
  return signing;
}

Answer Bucket::attempt(const Call& call, const Signing& signing) {
  const std::string_view name = call.is_on_bucket ? "" : name_of(call.key);
  // With no name, a PUT or a DELETE would be of the bucket itself.
  if (!call.is_on_bucket && (name.empty() || name.size() > kLongestKeyBytes)) {
    throw Error(Code::kUsage, "{}: cannot {}: an object's key has 1 to 1,024 bytes", call.key,
                call.action);
  }
  Request request{.method = call.method,
                  .url = endpoint_.bucket_url(signing.region),
                  .headers = call.headers,
                  .body = call.body,
                  .into = call.into,
                  .hedged = call.is_hedged};
  request.url.append("/").append(percent_encode(name, "/"));
  if (!call.query.empty()) request.url.append("?").append(encode_query(call.query));
  if (!signing.keys) return read_answer(client_.send(request), call.root, {});

  const Credentials& keys = *signing.keys;
  const std::string& hash = request.headers["x-amz-content-sha256"] = payload_hash(call);
  signer_.sign(request, hash, keys, signing.region, now_ms() + signing.skew_ms);
  Answer answer = read_answer(client_.send(request), call.root,
                              {keys.secret_key, keys.token, signature_of(request)});
  if (!answer.succeeded()) answer.keys_origin = keys.origin;
  return answer;
}

// The answer to a HEAD has no body, so a GET of one byte asks for the reason.
void Bucket::explain_head(const Call& call, const Signing& signing, Answer& answer) {
  if (answer.status != 400 && answer.status != 401 && answer.status != 403) return;
  char byte = 0;
  Answer reason = attempt({.key = call.key,
                           .action = call.action,
                           .query = call.query,
                           .headers = {{"range", "bytes=0-0"}},
                           .into = {&byte, 1}},
                          signing);
  if (reason.region.empty()) reason.region = answer.region;
  if (reason.status == answer.status || reason.is_worth_retrying()) answer = std::move(reason);
}

std::string Bucket::ask_region(const Call& call, const Signing& signing) {
  const Answer head = attempt(
      {.method = "HEAD", .key = call.key, .action = call.action, .is_on_bucket = true}, signing);
  const std::string named(head.header("x-amz-bucket-region"));
  return is_region(named) ? named : "";
}

bool Bucket::learn(const Call& call, const Signing& signing, const Answer& answer) {
  if (answer.status < 300 || answer.status > 403) return false;
  if (follows_region_ && !answer.region.empty() && answer.region != signing.region) {
    const std::lock_guard lock(mutex_);
    region_ = answer.region;
    return true;
  }
  if (answer.is({"BadDigest", "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch"})) {
    return true;
  }
  if (!credentials_) return false;
  // Servers differ in what they call a wrong clock, but all tell the time.
  if (const auto date = parse_http_date(answer.header("date"))) {
    const int64_t skew_ms = *date - now_ms();
    if (std::abs(skew_ms - signing.skew_ms) > kHarmlessSkewMs) {
      skew_ms_ = skew_ms;
      return true;
    }
  }
  return answer.refuses_keys() &&
         naming_key(call, [&] { return credentials_->replace(signing.keys, server_time_ms()); });
}

}  // namespace headrace::s3
