#include "frontend/s3/s3.h"

#include <array>

#include "base/text.h"
#include "frontend/s3/document_sink.h"
#include "frontend/s3/operations.h"

namespace headrace::s3_gateway {
namespace {

using gateway::Work;

enum class Level : std::uint8_t { kBucket, kObject };

struct Route {
  Level level;
  std::string_view method;
  std::string_view parameter;  // That which chooses it, or none.
  Reply (*operation)(const Call&);
};

constexpr std::array kRoutes{
    Route{Level::kObject, "DELETE", "", delete_object},
    Route{Level::kObject, "GET", "attributes", get_attributes},
    Route{Level::kObject, "GET", "tagging", get_tags},
    Route{Level::kObject, "PUT", "tagging", put_tags},
    Route{Level::kObject, "DELETE", "tagging", delete_tags},
    Route{Level::kObject, "GET", "retention", get_retention},
    Route{Level::kObject, "PUT", "retention", put_retention},
    Route{Level::kObject, "GET", "legal-hold", get_legal_hold},
    Route{Level::kObject, "PUT", "legal-hold", put_legal_hold},
    Route{Level::kObject, "POST", "uploads", create_upload},
    Route{Level::kObject, "POST", "uploadId", complete_upload},
    Route{Level::kObject, "GET", "uploadId", list_upload_parts},
    Route{Level::kObject, "DELETE", "uploadId", abort_upload},
    Route{Level::kBucket, "GET", "", list_objects},
    Route{Level::kBucket, "HEAD", "", head_bucket},
    Route{Level::kBucket, "PUT", "", create_bucket},
    Route{Level::kBucket, "DELETE", "", delete_bucket},
    Route{Level::kBucket, "GET", "versions", list_versions},
    Route{Level::kBucket, "GET", "versioning", get_versioning},
    Route{Level::kBucket, "PUT", "versioning", put_versioning},
    Route{Level::kBucket, "GET", "object-lock", get_bucket_lock},
    Route{Level::kBucket, "PUT", "object-lock", put_bucket_lock},
    Route{Level::kBucket, "GET", "uploads", list_uploads},
    Route{Level::kBucket, "POST", "delete", delete_objects},
    Route{Level::kBucket, "GET", "tagging", get_tags},
    Route{Level::kBucket, "PUT", "tagging", put_tags},
    Route{Level::kBucket, "DELETE", "tagging", delete_tags},
};

// Any other may be the name of an operation that is newer than this list, and must not be taken
// for a plain PUT or DELETE.
constexpr auto kArguments = std::to_array<std::string_view>({"AWSAccessKeyId",
                                                             "Expires",
                                                             "Signature",
                                                             "bucket-region",
                                                             "content-md5",
                                                             "content-type",
                                                             "continuation-token",
                                                             "delimiter",
                                                             "encoding-type",
                                                             "fetch-owner",
                                                             "key-marker",
                                                             "list-type",
                                                             "marker",
                                                             "max-buckets",
                                                             "max-keys",
                                                             "max-parts",
                                                             "max-uploads",
                                                             "part-number-marker",
                                                             "partNumber",
                                                             "prefix",
                                                             "start-after",
                                                             "upload-id-marker",
                                                             "version-id-marker",
                                                             "versionId"});

// The parameter that says which operation it is, or none.
std::string_view chooser_of(const Call& call) {
  std::string_view chooser;
  for (const auto& [name, value] : call.target.query) {
    if (std::ranges::count(kArguments, name) > 0 || name.starts_with("response-") ||
        name.starts_with("x-") || name.starts_with("X-")) {
      continue;
    }
    // Browsers and proxies add parameters of their own to reads, which have values.
    const bool is_read = call.request.method == "GET" || call.request.method == "HEAD";
    if (is_read && !value.empty() && name != "uploadId") continue;
    if (!chooser.empty() && chooser != name)
      throw not_implemented(fmt::format("?{} with ?{}", printable(chooser), printable(name)));
    chooser = name;
  }
  return chooser;
}

Operation operation_for(const Call& call, std::string_view chooser) {
  const std::string& method = call.request.method;
  const Level level = call.target.key.empty() ? Level::kBucket : Level::kObject;
  if (call.target.bucket.empty()) {
    if (method == "GET" && chooser.empty()) return list_buckets;
    throw not_implemented("this operation on the service");
  }
  for (const Route& route : kRoutes) {
    if (route.level == level && route.method == method && route.parameter == chooser)
      return route.operation;
  }
  if (is_fixed_setting(chooser) && (level == Level::kBucket || chooser == "acl")) {
    if (method == "GET") return [chooser](const Call& own) { return get_setting(own, chooser); };
    if (method == "PUT") return [chooser](const Call& own) { return put_setting(own, chooser); };
    if (method == "DELETE")
      return [chooser](const Call& own) { return delete_setting(own, chooser); };
  }
  if (chooser.empty()) throw Fault(405, "MethodNotAllowed", "S3 has no such method here.");
  throw not_implemented(fmt::format("{} ?{}", method, printable(chooser)));
}

void route(const SharedCall& call) {
  Incoming& request = call->request;
  const Target& target = call->target = Target::parse(request, call->gateway.options().s3_domains);
  if (request.method == "OPTIONS") throw not_implemented("CORS");
  if (request.method == "POST" && !target.bucket.empty() && target.key.empty() &&
      target.query.empty()) {
    later(call, Work::kWrite, post_form);
    return;
  }
  Signer signer = authenticate(request, target, call->keys());
  call->admit(std::move(signer.tenant));
  call->chain = std::move(signer.chain);
  check_offered(request.headers);
  const std::string_view chooser = chooser_of(*call);
  if (request.method == "PUT" && !target.key.empty() &&
      (chooser.empty() || chooser == "uploadId")) {
    if (target.has("versionId")) throw invalid_argument("A write cannot name its version.");
    later(call, Work::kWrite, call->has_header("x-amz-copy-source") ? copy_bytes : put_bytes);
    return;
  }
  const bool is_read = request.method == "GET" || request.method == "HEAD";
  if (is_read && !target.key.empty() && chooser.empty()) {
    get_object(call);
    return;
  }
  later(call, is_read ? Work::kRead : Work::kWrite,
        [is_read, operation = operation_for(*call, chooser)](const SharedCall& own) {
          if (is_read) {
            own->answer(operation(*own));
          } else {
            receive_document(own, operation);
          }
        });
}

}  // namespace

HttpServer::Handler make_handler(gateway::Gateway& gateway) {
  return [&gateway](Incoming request, Respond respond) {
    ++gateway.counters().s3_requests;
    const auto call = std::make_shared<Call>(Call{gateway, std::move(request), std::move(respond)});
    call->caller.known = gateway.snapshot();
    try {
      route(call);
    } catch (...) {
      call->fail(std::current_exception());
    }
  };
}

}  // namespace headrace::s3_gateway
