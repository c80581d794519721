#include "frontend/s3/call.h"

#include <array>

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "frontend/gateway/spool.h"

namespace headrace::s3_gateway {
namespace {

constexpr size_t kLargestHeldBytes = 64 * kKiB;

constexpr auto kNotOffered = std::to_array<std::string_view>(
    {"x-amz-server-side-encryption", "x-amz-copy-source-server-side-encryption", "x-amz-grant-",
     "x-amz-website-redirect-location", "x-amz-write-offset-bytes", "x-amz-rename-source",
     "x-amz-mfa", "content-range", "x-amz-if-match-initiated-time"});

constexpr auto kLockHeaders =
    std::to_array<std::string_view>({"x-amz-object-lock-legal-hold", "x-amz-object-lock-mode",
                                     "x-amz-object-lock-retain-until-date"});

std::string next_request_id() {
  static const uint64_t seed = derive(0, random_id());
  static std::atomic<uint64_t> count{0};
  return fmt::format("{:016X}", mix(seed, count++));
}

void send(const Call& call, Reply reply, std::string id) {
  reply.headers.emplace_back("x-amz-request-id", std::move(id));
  reply.headers.emplace_back("Server", "Headrace");
  call.respond(std::move(reply));
}

}  // namespace

Keys Call::keys() const {
  return {*caller.known, now_ms(), gateway.is_open_to(*caller.known, request)};
}

void Call::admit(std::shared_ptr<const node::Tenant> tenant) {
  if (!tenant && !keys().forgives_strangers) throw access_denied("The request is not signed.");
  if (!tenant) tenant = caller.known->tenant(node::kOperator);
  caller = gateway.caller_for(caller.known, std::move(tenant));
}

void Call::answer(Reply reply) const {
  if (reply.body.size() > kLargestHeldBytes) {
    gateway::Spool spool;
    spool.add(reply.body);
    reply = std::move(spool).finish(std::move(reply));
  }
  send(*this, std::move(reply), next_request_id());
}

void Call::fail(const std::exception_ptr& failure) const {
  const Fault fault = fault_of(failure);
  if (fault.status() == 403) ++gateway.counters().refusals;
  std::string id = next_request_id();
  Reply reply = Document("Error", false)
                    .add("Code", fault.name())
                    .add("Message", fault.what())
                    .add_unless_empty("BucketName", target.bucket)
                    .add_unless_empty("Key", target.key)
                    .add("RequestId", id)
                    .reply(fault.status());
  if (const std::string* marker = fault.marker()) {
    reply.headers.emplace_back("x-amz-delete-marker", "true");
    reply.headers.emplace_back("x-amz-version-id", *marker);
  }
  send(*this, std::move(reply), std::move(id));
}

void later(const SharedCall& call, gateway::Work work,
           std::function<void(const SharedCall&)> task) {
  call->gateway.post(work, call->owner(), [call, task = std::move(task)] {
    try {
      task(call);
    } catch (...) {
      call->fail(std::current_exception());
    }
  });
}

void check_offered(const Headers& headers) {
  const auto check = [&](std::string_view name, std::initializer_list<std::string_view> offered) {
    const std::string_view value = value_in(headers, name);
    if (!value.empty() && std::ranges::count(offered, lower_case(value)) == 0)
      throw not_implemented(fmt::format("{}: {}", name, quote(value)));
  };
  // All have one owner, so these are all the same.
  check("x-amz-acl", {"private", "bucket-owner-read", "bucket-owner-full-control"});
  check("x-amz-object-ownership", {"bucketownerenforced"});
  check("x-amz-storage-class", {"standard"});
  check("x-amz-bucket-object-lock-enabled", {"false", "true"});
  for (const std::string_view prefix : kNotOffered) {
    const auto found = headers.lower_bound(prefix);
    if (found != headers.end() && found->first.starts_with(prefix))
      throw not_implemented("what the header " + quote(found->first) + " asks for");
  }
  for (auto one = headers.lower_bound("x-amz-object-lock-");
       one != headers.end() && one->first.starts_with("x-amz-object-lock-"); ++one) {
    if (std::ranges::count(kLockHeaders, one->first) == 0)
      throw not_implemented("what the header " + quote(one->first) + " asks for");
  }
  for (const char* name : {"x-amz-expected-bucket-owner", "x-amz-source-expected-bucket-owner"}) {
    if (headers.contains(name) && value_in(headers, name) != kOwner)
      throw access_denied("The bucket has another owner.");
  }
}

}  // namespace headrace::s3_gateway
