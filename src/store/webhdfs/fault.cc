#include "store/webhdfs/fault.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"
#include "net/retry.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;

constexpr size_t kLongestCause = 400;

struct Meaning {
  std::string_view exception;  // How its name ends.
  std::string_view words;      // In its message.
  Kind kind;
  std::string_view lead;
  std::string_view hint;
};

// The first that fits counts.
constexpr auto kMeanings = std::to_array<Meaning>({
    {"StandbyException", "", Kind::kStandby},
    {"ObserverRetryOnActiveException", "", Kind::kStandby},
    {"SecurityException", "StandbyException", Kind::kStandby},
    {"InvalidToken", "StandbyException", Kind::kStandby},
    {"SecurityException", "RetriableException", Kind::kBusy},
    {"SecurityException", "not authenticated by filter", Kind::kChallenge},
    {"InvalidToken", "", Kind::kBadToken},
    {"Exception", "$InvalidToken", Kind::kBadToken},
    {"NegativeArraySizeException", "", Kind::kBadToken},  // From decoding a garbled one.
    {"RetriableException", "", Kind::kBusy},
    {"SafeModeException", "", Kind::kBusy},
    {"AlreadyBeingCreatedException", "", Kind::kBusy},
    {"RecoveryInProgressException", "", Kind::kBusy},
    {"FileNotFoundException", "", Kind::kNotFound},
    {"AccessControlException", "is not a directory", Kind::kNotFound},
    {"ParentNotDirectoryException", "", Kind::kNotFound},
    {"EOFException", "seek after EOF", Kind::kPastTheEnd},
    {"FileAlreadyExistsException", "", Kind::kExists},
    {"AccessControlException", "", Kind::kDenied, "",
     "without Kerberos, ?user=NAME or HADOOP_USER_NAME says who you are"},
    {"AuthorizationException", "", Kind::kDenied},
    {"QuotaExceededException", "", Kind::kQuota, "quota exceeded: ",
     "`hdfs dfs -count -q` shows it; a file being written counts a whole block for each replica"},
    {"QuotaByStorageTypeExceededException", "", Kind::kQuota, "quota exceeded: "},
    {"ComponentTooLongException", "", Kind::kUnsupported},
    {"DirectoryItemsExceededException", "", Kind::kQuota},
    {"UnsupportedOperationException", "", Kind::kUnsupported},
    {"IllegalArgumentException", "", Kind::kUnsupported},
    {"InvalidPathException", "", Kind::kUnsupported},
    {"QueryParamException", "", Kind::kUnsupported},
    {"IOException", "No active nodes contain", Kind::kNoDataNode},
    {"IOException", "Failed to find datanode", Kind::kNoDataNode},
    {"IOException", "not been initialized", Kind::kBusy},
    {"IOException", "still not started", Kind::kBusy},
    // From a name node that is stopping, or a gateway that has lost it.
    {"InterruptedException", "", Kind::kDown},
    {"ConnectException", "", Kind::kDown},
    {"TimeoutException", "", Kind::kDown},
    {"EOFException", "End of File Exception between", Kind::kDown},
    {"NoNamenodesAvailableException", "", Kind::kDown},
});

bool contains(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

std::string token_in(std::string_view url) {
  const Interval value = find_parameter(url, "delegation");
  return std::string(url.substr(value.begin, value.size()));
}

// The first line, since a stack trace follows it.
std::string fit_to_show(std::string message, const std::string& token) {
  constexpr std::string_view kHidden = "...";
  constexpr std::string_view kParameter = "delegation=";
  for (size_t at = message.find(kParameter); at != std::string::npos;
       at = message.find(kParameter, at)) {
    at += kParameter.size();
    message.replace(at, message.find_first_of("& \n\"", at) - at, kHidden);
  }
  for (const std::string& secret : {token, percent_decode(token)}) {
    if (secret.size() <= kHidden.size()) continue;
    for (size_t at = message.find(secret); at != std::string::npos; at = message.find(secret, at)) {
      message.replace(at, secret.size(), kHidden);
    }
  }
  return printable(message.substr(0, std::min(message.find('\n'), kLongestCause)));
}

Fault bad_token(std::string_view message) {
  return {Kind::kBadToken, contains(message, "expired")
                               ? "the delegation token has expired"
                               : "the delegation token is not valid here, or has expired"};
}

Fault of_exception(const std::string& name, const std::string& message, const std::string& token,
                   const std::string& server) {
  const std::string shown = fit_to_show(message.empty() ? name : message, token);
  for (const Meaning& meaning : kMeanings) {
    if (!name.ends_with(meaning.exception) || !contains(message, meaning.words)) continue;
    if (meaning.kind == Kind::kStandby) return {Kind::kStandby, server + " is a standby name node"};
    if (meaning.kind == Kind::kBadToken) return bad_token(message);
    return {meaning.kind, std::string(meaning.lead) + shown, std::string(meaning.hint)};
  }
  // One that cannot even be decoded.
  if (name == "SecurityException" && !token.empty()) return bad_token(message);
  return {Kind::kOther, shown};
}

// The body is never shown: an error page repeats the URL.
Fault of_status(const Request& request, const Response& response, const std::string& server) {
  const std::string answer = fmt::format("{} answers {}", server, response.status);
  if (is_transient(response)) return {Kind::kDown, answer};
  if (contains(response.body, "Hadoop IPC port")) {
    return {Kind::kUnusable, server + " is Hadoop's RPC port, not its HTTP port",
            "use the port of the name node's web page, usually 9870"};
  }
  if (response.status == 403 && request.negotiate) {
    return {Kind::kDenied, server + " refuses the Kerberos ticket",
            "check the clocks, and that the host's name is the one in its HTTP/ principal"};
  }
  if (response.status == 403 && !token_in(request.url).empty()) return bad_token(response.body);
  if (response.status == 403) return {Kind::kDenied, "permission denied: " + answer};
  if (response.status == 400 || response.status == 501) return {Kind::kUnsupported, answer};
  return {Kind::kNotWebHdfs, answer + ", and not as WebHDFS does",
          "use the port of the name node's web page, usually 9870"};
}

}  // namespace

Error Fault::error(std::string_view key, std::string_view action) const {
  Code code = Code::kIo;
  if (kind == Kind::kNotFound) code = Code::kNotFound;
  if (kind == Kind::kExists) code = Code::kExists;
  return Error(code, "{}: cannot {}: {}", key, action, cause)
      .with_hint(hint)
      .with_errno(kind == Kind::kQuota ? ENOSPC : 0);
}

Fault fault_of(const Request& request, const Response& response) {
  if (response.status >= 200 && response.status < 400) return {};
  if (response.failure == Response::Failure::kRefused) {
    return {Kind::kUnusable, response.problem,
            contains(response.problem, "certificate")
                ? "HEADRACE_HDFS_CA_FILE names the authorities to trust, in PEM"
                : ""};
  }
  if (response.status == 0) return {Kind::kDown, response.problem};
  const std::string server = parse_url(request.url).value_or(Url()).origin();
  if (response.status == 401) return {Kind::kChallenge, server + " asks who you are"};
  try {
    const Field exception = Field::parse(response.body, "", Code::kIo)["RemoteException"];
    const std::optional<Field> message = exception.find("message");
    Fault fault = of_exception(exception["exception"].text(), message ? message->text() : "",
                               token_in(request.url), server);
    // Status 500 with an exception is also how gateways report what will never work.
    if (fault.kind == Kind::kOther && response.status != 500 && is_transient(response)) {
      fault.kind = Kind::kDown;
    }
    return fault;
  } catch (const Error&) {
    return of_status(request, response, server);
  }
}

Interval find_parameter(std::string_view url, std::string_view name) {
  for (size_t at = url.find('?'); at != std::string_view::npos; at = url.find('&', at + 1)) {
    const std::string_view rest = url.substr(at + 1);
    if (rest.starts_with(name) && rest.substr(name.size()).starts_with('=')) {
      return {at + name.size() + 2, std::min(url.find('&', at + 1), url.size())};
    }
  }
  return {};
}

}  // namespace headrace::webhdfs
