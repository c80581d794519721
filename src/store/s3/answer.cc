#include "store/s3/answer.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "net/retry.h"
#include "store/archive.h"
#include "store/s3/config.h"

namespace headrace::s3 {
namespace {

constexpr size_t kLongestMessage = 400;
// An echo may be cut short.
constexpr size_t kTellingLength = 12;
// It comes as a 503, and may last for hours.
constexpr std::string_view kNoExpeditedCapacity = "GlacierExpeditedRetrievalNotAvailable";

bool is_code(std::string_view text) {
  return !text.empty() && text.size() <= 48 && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.';
  });
}

bool shows_any(std::string_view text, std::initializer_list<std::string_view> secrets) {
  return std::ranges::any_of(secrets, [text](std::string_view secret) {
    const std::string_view start = secret.substr(0, kTellingLength);
    return !secret.empty() && (text.find(start) != std::string_view::npos ||
                               text.find(percent_encode(start)) != std::string_view::npos);
  });
}

struct Cause {
  std::string text;
  std::string hint;
};

Cause cause_in_keys(const Answer& answer) {
  const std::string& origin = answer.keys_origin;
  if (answer.code == "InvalidAccessKeyId") {
    return {fmt::format("the server does not know the access key from {}", origin),
            "check the key, and that the endpoint is the one that it belongs to"};
  }
  if (answer.code == "SignatureDoesNotMatch") {
    return {fmt::format("the secret key from {} is wrong (SignatureDoesNotMatch)", origin),
            "check the secret key; a proxy that changes requests has the same effect"};
  }
  return {
      fmt::format("the session token from {} {}", origin,
                  answer.is({"InvalidToken", "InvalidTokenId"}) ? "is not valid" : "has expired"),
      "get new credentials"};
}

Cause cause_of(const Answer& answer, std::string_view region) {
  if (answer.failure != Response::Failure::kNone) {
    if (answer.problem.find("certificate") == std::string::npos) return {answer.problem};
    return {answer.problem, "AWS_CA_BUNDLE names the file of a private certificate authority"};
  }
  if (answer.refuses_keys()) return cause_in_keys(answer);
  if (!answer.region.empty() && answer.region != region && answer.status <= 400) {
    return {fmt::format("the bucket is in the region {}, not {}", answer.region, region),
            fmt::format("set AWS_REGION, or the profile's region, to {}", answer.region)};
  }
  if (answer.status / 100 == 3) {
    return {fmt::format("the server answers {}, a redirect, which is not followed", answer.status),
            "check the endpoint and the region"};
  }
  if (answer.code == kNoExpeditedCapacity) {
    return {"the server has no room for an expedited restore now",
            "try again later, or with the tier Standard"};
  }
  if (answer.code == "RequestTimeTooSkewed") {
    return {"this machine's clock is too far from the server's", "set the clock"};
  }
  if (answer.is_denied()) {
    return {fmt::format("access is denied to {} ({})",
                        answer.keys_origin.empty() ? "unsigned requests"
                                                   : "the keys from " + answer.keys_origin,
                        answer.describe()),
            "keys that may not list the bucket are told this of a missing object too"};
  }
  return {answer.describe(), answer.code.empty() ? "check that the endpoint speaks S3" : ""};
}

}  // namespace

bool Answer::is(std::initializer_list<std::string_view> codes) const {
  return std::ranges::find(codes, code) != codes.end();
}

bool Answer::is_denied() const { return status == 403 && is({"AccessDenied", ""}); }

bool Answer::refuses_keys() const {
  return is({"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId",
             "ExpiredToken", "TokenRefreshRequired"});
}

bool Answer::is_worth_retrying() const {
  if (code == kNoExpeditedCapacity) return false;
  return is_transient(*this) || status == 509 ||
         is({"InternalError", "ServiceUnavailable", "SlowDown", "RequestTimeout",
             "RequestTimeoutException", "PriorRequestNotComplete", "OperationAborted", "Throttling",
             "ThrottlingException", "RequestThrottled", "RequestLimitExceeded",
             "TooManyRequestsException", "BandwidthLimitExceeded", "KMS.ThrottlingException",
             "IDPCommunicationError", "IncompleteBody"});
}

std::string Answer::describe() const {
  if (!problem.empty()) return problem;
  return fmt::format("the server answers {}{}{}{}{}", status, code.empty() ? "" : " ", code,
                     message.empty() ? "" : ": ", message);
}

Answer read_answer(Response response, std::string_view root,
                   std::initializer_list<std::string_view> secrets) {
  Answer answer{std::move(response)};
  if (answer.status == 0 || (answer.ok() && root.empty())) return answer;
  answer.xml = Xml::parse(answer.body);
  const Xml error = answer.xml.name() == "Error" ? answer.xml : answer.xml.child("Error");
  if (answer.ok() && answer.xml.name() != "Error") {
    if (answer.xml.name() == root) return answer;
    // An answer that began with a 200 may have been cut off later; a web page will stay one.
    const bool is_foreign =
        !answer.xml.name().empty() || answer.header("content-type").starts_with("text/html");
    answer.failure = is_foreign ? Response::Failure::kRefused : Response::Failure::kBroken;
    answer.problem = is_foreign ? "the endpoint's answer is not S3's" : "the answer is cut short";
    answer.status = 0;
    return answer;
  }
  if (is_code(error["Code"]) && !shows_any(error["Code"], secrets)) answer.code = error["Code"];
  if (answer.ok() && answer.code.empty()) answer.code = "InternalError";
  const std::string message = error["Message"];
  if (!shows_any(message, secrets)) {
    answer.message = printable(message.substr(0, std::min(message.find('\n'), kLongestMessage)));
  }
  answer.region = answer.header("x-amz-bucket-region");
  if (answer.region.empty()) answer.region = error["Region"];
  if (!is_region(answer.region)) answer.region.clear();
  return answer;
}

Error refusal(const Answer& answer, std::string_view key, std::string_view action,
              std::string_view region) {
  if (answer.code == "NoSuchBucket") {
    return Error(Code::kNotFound, "{}: cannot {}: the bucket does not exist", key, action)
        .with_hint("check its name, and the endpoint");
  }
  if (answer.code == "NoSuchKey") {
    return {Code::kNotFound, "{}: cannot {}: there is no such object", key, action};
  }
  if (answer.code == "InvalidObjectState") return frozen_error(key, action);
  Cause cause = cause_of(answer, region);
  const bool is_full =
      answer.status == 507 || answer.is({"QuotaExceeded", "XMinioAdminBucketQuotaExceeded"});
  return Error(Code::kIo, "{}: cannot {}: {}", key, action, cause.text)
      .with_hint(std::move(cause.hint))
      .with_errno(is_full ? ENOSPC : 0);
}

std::string bare_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  std::string bare(etag);
  std::erase(bare, '"');
  return bare;
}

}  // namespace headrace::s3
