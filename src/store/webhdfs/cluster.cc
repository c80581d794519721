#include "store/webhdfs/cluster.h"

#include <fmt/format.h>

#include "net/retry.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;

// Standbys alone, on first contact, more likely mean that the place lacks a name node.
constexpr Duration kFirstStandbyPatience = std::chrono::seconds(4);
// So many data nodes are tried without a wait.
constexpr unsigned kUsualReplicas = 3;

std::vector<std::string> hosts_of(const std::vector<Url>& nodes) {
  std::vector<std::string> hosts;
  hosts.reserve(nodes.size());
  for (const Url& node : nodes) hosts.push_back(node.host);
  return hosts;
}

bool is_redirect(const Response& response) { return response.status / 100 == 3; }

bool shows_active(const Fault& fault) {
  return !fault.may_pass() && fault.kind != Kind::kChallenge && fault.kind != Kind::kNotWebHdfs &&
         fault.kind != Kind::kUnusable;
}

Fault stray_redirect(const std::string& origin) {
  return {Kind::kUnusable, origin + " redirects where WebHDFS does not",
          "if it serves only TLS, use swebhdfs://"};
}

}  // namespace

// The attempts of one call.
class Cluster::Operation {
 public:
  Operation(Cluster& cluster, Call call)
      : cluster_(cluster),
        call_(std::move(call)),
        node_(cluster.active_),
        name_retry_(cluster.http_, call_.key, call_.action) {}

  Answer run() {
    do {
      if (std::exchange(is_in_doubt_, false) && call_.undo) call_.path = call_.undo();
      attempt();
    } while (answer_.fault && prepare_another());
    return std::move(answer_);
  }

 private:
  enum class Step : std::uint8_t { kSigning, kNameNode, kDataNode };

  const std::string& origin() const { return cluster_.origins_[node_]; }
  bool moves_data() const { return call_.body || !call_.into.empty(); }

  void take(Response response) {
    answer_.fault = fault_of(request_, response);
    answer_.response = std::move(response);
  }

  void attempt() {
    answer_ = {};
    exclusion_ = moves_data() ? cluster_.data_nodes_.exclusion() : "";
    request_ = {.method = call_.method,
                .url = fmt::format("{}/webhdfs/v1{}?op={}{}", origin(),
                                   percent_encode(call_.path, "/"), call_.op, exclusion_),
                .headers = {{"x-xsrf-header", "1"}},
                .into = call_.into,
                .hedged = call_.method == "GET"};
    step_ = Step::kSigning;
    answer_.fault = cluster_.identity_.sign(request_, origin(), cluster_.http_);
    if (answer_.fault) return;
    step_ = Step::kNameNode;
    signed_ = request_;
    take(cluster_.http_.send(request_));
    cluster_.identity_.remember(origin(), request_, answer_.response);
    if (shows_active(answer_.fault)) {
      cluster_.active_ = node_;
      cluster_.has_found_active_ = true;
    }
    if (answer_.fault) return;
    if (moves_data() && is_redirect(answer_.response)) {
      follow(std::string(answer_.response.header("location")));
    } else if (call_.body && !call_.body->empty()) {
      follow(request_.url + "&data=true");  // A gateway has taken the empty request for the whole.
    }
    if (is_redirect(answer_.response) && !answer_.fault) answer_.fault = stray_redirect(origin());
  }

  void follow(const std::string& location) {
    request_.url = location.starts_with('/') ? origin() + location : location;
    const std::optional<Url> url = parse_url(request_.url);
    if (!url) return;
    if (url->scheme == "http" && origin().starts_with("https:")) {
      answer_.fault = {Kind::kUnusable, fmt::format("{} redirects to {}, which is not encrypted",
                                                    origin(), url->origin())};
      return;
    }
    if (call_.body) {
      request_.body = *call_.body;
      request_.headers["content-type"] = "application/octet-stream";
    }
    if (url->origin() == origin()) {  // A gateway, which wants the same credentials again.
      take(cluster_.http_.send(request_));
    } else {
      step_ = Step::kDataNode;
      request_.negotiate = false;
      request_.headers.erase("cookie");
      take(cluster_.data_nodes_.send(request_));
      answer_.location = request_.url;
    }
    is_in_doubt_ = answer_.response.failure != Response::Failure::kUnreachable;
  }

  // False if another attempt cannot help.
  bool prepare_another() {
    Fault& fault = answer_.fault;
    if (fault.kind == Kind::kChallenge || fault.kind == Kind::kBadToken) {
      return step_ != Step::kSigning &&
             cluster_.identity_.recover(origin(), signed_, fault, refusals_);
    }
    if (step_ == Step::kDataNode) {
      // A data node reports its own trouble with the others as a plain IOException.
      if (!fault.may_pass() && fault.kind != Kind::kOther) return false;
      if (++data_failures_ < kUsualReplicas && fault.kind != Kind::kBusy) return true;
      if (!data_retry_) data_retry_.emplace(cluster_.data_nodes_.http(), call_.key, call_.action);
      data_retry_->wait(answer_.response, "at a data node: " + fault.cause);
    } else if (fault.kind == Kind::kNoDataNode && !exclusion_.empty()) {
      cluster_.data_nodes_.forgive();
    } else if (fault.may_pass() || (fault.kind == Kind::kNotWebHdfs && may_be_elsewhere())) {
      turn_to_next_node();
    } else {
      return false;
    }
    return true;
  }

  bool may_be_elsewhere() const {
    return cluster_.has_found_active_ || causes_.size() + 1 < cluster_.origins_.size();
  }

  // Waits only once all have been asked.
  void turn_to_next_node() {
    causes_.push_back(answer_.fault.cause);
    const Kind kind = answer_.fault.kind;
    has_met_inactive_ = has_met_inactive_ || kind == Kind::kStandby || kind == Kind::kNotWebHdfs;
    has_met_busy_ = has_met_busy_ || kind == Kind::kBusy;
    node_ = (node_ + 1) % cluster_.origins_.size();
    if (causes_.size() < cluster_.origins_.size()) return;
    std::string cause = fmt::format("{}", fmt::join(std::exchange(causes_, {}), "; "));
    if (std::exchange(has_met_inactive_, false) && !has_met_busy_) {
      cause = "no name node is active: " + cause;
      if (!cluster_.has_found_active_ && since(start_) > kFirstStandbyPatience) {
        throw Fault{Kind::kStandby, cause, "name them all, as in webhdfs://nn1:9870,nn2:9870/path"}
            .error(call_.key, call_.action);
      }
    }
    name_retry_.wait(answer_.response, cause);
  }

  Cluster& cluster_;
  Call call_;
  Clock::time_point start_ = Clock::now();
  size_t node_;

  // Of the latest attempt.
  Step step_ = Step::kSigning;
  std::string exclusion_;
  Request signed_;  // As the name node got it.
  Request request_;
  Answer answer_;
  bool is_in_doubt_ = false;

  // Of this round of the name nodes.
  std::vector<std::string> causes_;
  bool has_met_inactive_ = false;

  bool has_met_busy_ = false;
  unsigned data_failures_ = 0;
  Identity::Refusals refusals_;
  Retry name_retry_;
  std::optional<Retry> data_retry_;
};

Cluster::Cluster(const std::vector<Url>& name_nodes, const std::string& user,
                 const HttpOptions& options)
    : http_(options), data_nodes_(options), identity_(user, hosts_of(name_nodes)) {
  for (const Url& node : name_nodes) origins_.push_back(node.origin());
}

Answer Cluster::try_call(Call call) { return Operation(*this, std::move(call)).run(); }

Response Cluster::call(const Call& call) {
  Answer answer = try_call(call);
  if (answer.fault) throw answer.fault.error(call.key, call.action);
  return std::move(answer.response);
}

}  // namespace headrace::webhdfs
