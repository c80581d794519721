#include "cluster/disk/disk_link.h"

#include <cerrno>

#include "base/checksum.h"
#include "base/exit_gate.h"
#include "base/meter.h"
#include "base/text.h"
#include "cluster/settings.h"
#include "net/leaf_request.h"

namespace headrace::cluster {
namespace {

constexpr unsigned kMostAttempts = 3;
// An attempt that took longer to fail has met a silent node or a hung disk, and is not repeated.
constexpr Duration kQuickFailure = std::chrono::seconds(1);
constexpr Duration kPause = std::chrono::milliseconds(50);

// Null unless this process is a node.
std::atomic<Caller*>& node_caller() {
  static std::atomic<Caller*> caller{nullptr};
  return caller;
}

Url url_of(const std::string& root) {
  const std::string address = root.substr(root.find("://") + 3);
  const auto url = parse_url((root.starts_with("disks:") ? "https://" : "http://") + address);
  const size_t colon = address.rfind(':');
  if (!url || !url->query.empty() || colon == std::string::npos ||
      std::isdigit(static_cast<unsigned char>(address.back())) == 0) {
    throw Error(Code::kUsage, "{}: a node's disk is disk://HOST:PORT/NAME", printable(root));
  }
  return *url;
}

Caller caller_of_environment(const std::string& root) {
  const ClientOptions options = resolve({.nodes = "none"});
  if (options.key.access.empty() != options.key.secret.empty())
    throw Error(Code::kUsage, "{}: HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY go together", root);
  return {options.key, options.ca_file};
}

bool is_denied(const Response& response) {
  return response.status == 401 || response.status == 403;
}

bool is_damaged(const DiskCall& call, const Response& response) {
  return response.ok() && !call.into.empty() &&
         (response.received != call.into.size() ||
          response.header(kCrcHeader) != format_crc(crc32c({call.into.data(), call.into.size()})));
}

// A cut connection, or a busy node.
bool may_pass(const Response& response) {
  return response.failure == Response::Failure::kBroken || response.status == 503;
}

Error failure_of(const DiskCall& call, const Response& response) {
  const Error cause = error_of(response);
  Code code = cause.code();
  std::string hint = cause.hint();
  // Only the disk itself may say that an object is absent: a missing route does not.
  if (code == Code::kNotFound && cause.errno_value() != ENOENT) code = Code::kIo;
  // What is stored is as good as ever.
  if (code == Code::kCorrupt) code = Code::kIo;
  if (response.failure == Response::Failure::kRefused)
    hint = "a node with a certificate is disks://, and HEADRACE_CA_FILE names its authority";
  return Error(code, "{}: cannot {}: {}", printable(call.key), call.action, cause.what())
      .with_hint(std::move(hint))
      .with_errno(cause.errno_value());
}

}  // namespace

DiskLink::DiskLink(std::string root)
    : root_(std::move(root)), node_(url_of(root_)), by_environment_(caller_of_environment(root_)) {}

DiskLink::Parts DiskLink::split(std::string_view key) const {
  if (!key.starts_with(root_) || (key.size() > root_.size() && key[root_.size()] != '/'))
    throw Error(Code::kUsage, "{}: is not in {}", printable(key), root_);
  key.remove_prefix(std::min(key.size(), root_.size() + 1));
  const std::string_view disk = key.substr(0, key.find('/'));
  return {disk, key.substr(std::min(key.size(), disk.size() + 1))};
}

Response DiskLink::send(const DiskCall& call) {
  const ExitGate gate;
  const auto [disk, path] = split(call.key);
  if (disk.empty() && !call.route.empty())
    throw Error(Code::kUsage, "{}: cannot {}: it names no disk", printable(call.key), call.action);
  Request request{.method = call.method, .url = "/v1/disks", .body = call.body, .into = call.into};
  if (!disk.empty()) {
    request.url += fmt::format("/{}/{}?key={}{}", percent_encode(disk), call.route,
                               percent_encode(path, "/"), call.parameters);
  }
  if (!call.body.empty()) request.headers.emplace(kLeafHeader, "1");
  for (unsigned attempts = 1;; ++attempts) {
    const auto start = Clock::now();
    Response response = send_signed(request);
    const bool came_damaged = is_damaged(call, response);
    if (response.ok() && !came_damaged) return response;
    const bool is_worth_repeating = came_damaged || response.status == status_of(Code::kCorrupt) ||
                                    (may_pass(response) && since(start) < kQuickFailure);
    if (came_damaged)
      response = {.problem = fmt::format("the node {} sends damaged bytes", node_.origin())};
    if (!is_worth_repeating || attempts == kMostAttempts) throw failure_of(call, response);
    Meter::note(Meter::kRetry);
    sleep_interruptibly(attempts * kPause);
  }
}

Field DiskLink::ask(const DiskCall& call) {
  return Field::parse(send(call).body, fmt::format("{}: the node's answer", printable(call.key)),
                      Code::kIo);
}

Response DiskLink::send_signed(const Request& request) {
  Caller* const as_node = node_caller();
  if (as_node != nullptr && is_known_as_node_) return as_node->send(node_, request);
  Response response = by_environment_.send(node_, request);
  // A certificate that is refused may be one that only the node's `ca_file` vouches for.
  if (as_node == nullptr ||
      (!is_denied(response) && response.failure != Response::Failure::kRefused))
    return response;
  Response second = as_node->send(node_, request);
  if (is_denied(second) || second.failure == Response::Failure::kRefused) return response;
  if (second.status != 0) is_known_as_node_ = true;
  return second;
}

void call_disks_as_node(const Key& key, const std::string& ca_file) {
  // Never destroyed, since threads may be calling as the process exits.
  static auto* const caller = new Caller(key, ca_file);
  node_caller() = caller;
}

}  // namespace headrace::cluster
