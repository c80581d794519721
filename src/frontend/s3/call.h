// One request, from its head to its answer. It belongs to one thread at a time.
#pragma once

#include "frontend/gateway/gateway.h"
#include "frontend/s3/document.h"
#include "frontend/s3/fault.h"
#include "frontend/s3/signature.h"

namespace headrace::s3_gateway {

using gateway::Open;
using gateway::Right;

struct Call {
  gateway::Gateway& gateway;
  Incoming request;
  Respond respond;
  Target target;
  gateway::Caller caller;
  std::optional<SignatureChain> chain;
  std::string body;  // Verified, for an operation that takes it whole.

  std::string_view header(std::string_view name) const { return request.header(name); }
  bool has_header(std::string_view name) const { return request.headers.contains(name); }
  // Whose share of the threads it takes.
  std::string owner() const { return caller.tenant ? caller.tenant->name : ""; }
  Keys keys() const;
  // Sets the caller, or throws a Fault if there is none and one is needed.
  void admit(std::shared_ptr<const node::Tenant> tenant);

  // With the bucket's volume.
  void use(const std::function<void(const Open&)>& work) const {
    gateway.volumes().use(target.bucket, work);
  }
  template <typename Query>
  auto ask(const Query& query) const {
    std::invoke_result_t<Query, volume::Scope&> result{};
    use([&](const Open& volume) { result = volume->tables().get(query); });
    return result;
  }

  // One of these two is called, once.
  void answer(Reply reply) const;
  void fail(const std::exception_ptr& failure) const;
};

using SharedCall = std::shared_ptr<Call>;

// Goes on on one of the gateway's threads. The call fails if `task` throws.
void later(const SharedCall& call, gateway::Work work, std::function<void(const SharedCall&)> task);

// Throws a Fault for a header that asks for what is not offered, such as encryption.
void check_offered(const Headers& headers);

}  // namespace headrace::s3_gateway
