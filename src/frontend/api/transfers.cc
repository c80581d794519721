#include "frontend/api/transfers.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cluster/side_channel.h"
#include "frontend/api/auth.h"
#include "node/json_reply.h"

namespace headrace::api {
namespace {

constexpr unsigned kMostBodies = 16;  // Received, and not yet answered.

rdma::Fabric* fabric_of(const node::Options& options) {
  return options.server.certificate_file.empty() ? rdma::Fabric::of_process() : nullptr;
}

Reply failure_reply(int status, const Error& error) {
  Reply reply = node::json_reply(dump_json(cluster::as_json(error)));
  reply.status = status;
  return reply;
}

void read_whole(const FileRange& file, std::span<char> into) {
  if (::pread(file.descriptor, into.data(), into.size(), static_cast<off_t>(file.range.begin)) !=
      std::ssize(into)) {
    throw Error(Code::kIo, "the file cannot be read");
  }
}

}  // namespace

struct Transfers::Sent {
  std::unique_ptr<rdma::Exposure> exposure;
  Clock::time_point at = Clock::now();
};

struct Transfers::Shared {
  // Puts a window in the place of the reply's file, if it can.
  void expose(rdma::Fabric& fabric, const std::string& reader, Reply& reply) {
    Sent one;
    try {
      one.exposure =
          fabric.expose(reader, reply.file.range.size(), std::bind_front(read_whole, reply.file));
    } catch (const Error&) {
      ++failed;
    }
    if (!one.exposure) return;
    const std::string ticket = random_id();
    reply.file = {};
    reply.headers.emplace_back(cluster::kWindowHeader, one.exposure->window().text());
    reply.headers.emplace_back(cluster::kTicketHeader, ticket);
    const std::lock_guard lock(mutex);
    open.emplace(ticket, std::move(one));
  }

  std::mutex mutex;
  std::map<std::string, Sent, std::less<>> open;  // By ticket.
  std::atomic<uint64_t> sent_bytes{0};
  std::atomic<uint64_t> received_bytes{0};
  std::atomic<uint64_t> failed{0};
  std::atomic<unsigned> bodies{0};
  Workers senders{8};
};

std::string Transfers::provider_of(const node::Options& options) {
  const rdma::Fabric* fabric = fabric_of(options);
  return fabric == nullptr ? "" : fabric->provider();
}

Transfers::Transfers(node::Node& node, HttpServer::Handler api)
    : node_(node),
      api_(std::move(api)),
      fabric_(fabric_of(node.site().options)),
      shared_(std::make_shared<Shared>()) {
  if (fabric_ == nullptr) return;
  expiry_.emplace([&shared = *shared_, longest = 3 * fabric_->patience()] {
    const std::lock_guard lock(shared.mutex);
    shared.failed += std::erase_if(
        shared.open, [longest](const auto& one) { return since(one.second.at) > longest; });
    return std::chrono::seconds(1);
  });
}

node::Asker Transfers::asker_of(const Incoming& request) const {
  const auto known = node_.site().snapshot();
  return authenticate(request, "", known, node_.site().catalog.key(), node_.is_open(*known));
}

void Transfers::answer_own(const Incoming& request, const Respond& respond) {
  Shared& shared = *shared_;
  if (request.method == "DELETE") {
    const size_t slash = request.target.rfind('/');
    const std::lock_guard lock(shared.mutex);
    if (const auto sent = shared.open.extract(request.target.substr(slash + 1))) {
      sent.mapped().exposure->acknowledge();
      shared.sent_bytes += sent.mapped().exposure->window().bytes;
    }
    respond({});
    return;
  }
  try {
    asker_of(request).tenant->check_admin("see the transfers");
  } catch (const Error& error) {
    respond(failure_reply(cluster::status_of(error.code()), error));
    return;
  }
  const std::lock_guard lock(shared.mutex);
  respond(node::json_reply(dump_json({{"provider", provider_of(node_.site().options)},
                                      {"sent_bytes", shared.sent_bytes.load()},
                                      {"received_bytes", shared.received_bytes.load()},
                                      {"failed", shared.failed.load()},
                                      {"open", shared.open.size()}})));
}

void Transfers::receive(Incoming request, const Respond& respond) {
  const std::string text(request.header(cluster::kWindowHeader));
  const std::optional<rdma::Window> window = rdma::Window::parse(text);
  try {
    if (!window) throw Error(Code::kUsage, "the window is not understood");
    // The request's own signature covers a body that is not here yet.
    Incoming proof{"WINDOW", text, request.headers, "", request.is_from_loopback};
    proof.headers["authorization"] = request.header(cluster::kTicketHeader);
    asker_of(proof).tenant->check_admin("have a node connect to an address");
  } catch (const Error& error) {
    respond(failure_reply(cluster::kUnreadStatus, error));
    return;
  }
  const std::shared_ptr<void> counted(nullptr, [shared = std::weak_ptr(shared_)](void*) {
    if (const auto living = shared.lock()) --living->bodies;
  });
  if (++shared_->bodies > kMostBodies) {
    respond({.status = cluster::kBusyStatus});
    return;
  }
  receivers_.post(0, [this, request = std::move(request), window = *window, respond,
                      counted]() mutable {
    try {
      request.body.resize(window.bytes);
      fabric_->pull(window, request.body);
    } catch (const Error& error) {
      ++shared_->failed;
      respond(failure_reply(cluster::kUnreadStatus, error));
      return;
    }
    shared_->received_bytes += window.bytes;
    try {
      api_(std::move(request), [respond, counted](Reply reply) { respond(std::move(reply)); });
    } catch (const std::exception& error) {
      respond(failure_reply(cluster::status_of(Code::kIo), Error(Code::kIo, "{}", error.what())));
    }
  });
}

void Transfers::handle(Incoming request, const Respond& respond) {
  if (request.target.starts_with(cluster::kTransfersRoute)) {
    answer_own(request, respond);
    return;
  }
  const bool has_window = request.headers.contains(cluster::kWindowHeader);
  if (fabric_ == nullptr || request.header(cluster::kRdmaHeader) != fabric_->provider()) {
    if (has_window) {
      respond(failure_reply(cluster::kUnreadStatus, {Code::kUnsupported, "it has no such RDMA"}));
    } else {
      api_(std::move(request), respond);
    }
    return;
  }
  const std::string_view authorization = request.header("authorization");
  const Respond agreeing =
      [respond, &fabric = *fabric_, weak = std::weak_ptr(shared_), is_get = request.method == "GET",
       reader = std::string(authorization.substr(0, authorization.find(':')))](Reply reply) {
        reply.headers.emplace_back(cluster::kRdmaHeader, fabric.provider());
        const bool has_checksum = std::ranges::any_of(
            reply.headers, [](const auto& header) { return header.first == cluster::kCrcHeader; });
        const bool is_large = is_get && has_checksum && reply.status == 200 && reply.body.empty() &&
                              reply.rest_bytes == 0 && reply.file.range.size() >= rdma::kLeastBytes;
        const auto shared = is_large ? weak.lock() : nullptr;
        if (!shared) {
          respond(std::move(reply));
          return;
        }
        shared->senders.post(
            0, [&shared = *shared, &fabric, respond, reader, reply = std::move(reply)]() mutable {
              shared.expose(fabric, reader, reply);
              respond(std::move(reply));
            });
      };
  if (has_window) {
    receive(std::move(request), agreeing);
  } else {
    api_(std::move(request), agreeing);
  }
}

}  // namespace headrace::api
