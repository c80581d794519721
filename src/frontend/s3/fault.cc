#include "frontend/s3/fault.h"

#include "base/settings.h"
#include "frontend/gateway/gateway.h"
#include "volume/tables.h"

namespace headrace::s3_gateway {
namespace {

Fault fault_of(const volume::Refusal& refusal) {
  const char* what = refusal.what();
  switch (refusal.errno_value()) {
    case EACCES:
    case EPERM:
      return access_denied(what);
    case ENOTDIR:
    case EISDIR:
    case ENOTEMPTY:
    case EEXIST:
      return {409, "PathConflict",
              fmt::format("{}. A file and a directory cannot have one name.", what)};
    case ENOENT:
    case ESTALE:
    case EAGAIN:
      return {503, "SlowDown", fmt::format("{}. Another client has changed the path.", what)};
    case ENAMETOOLONG:
      return {400, "KeyTooLongError", what};
    case EFBIG:
      return {400, "EntityTooLarge", what};
    case EDQUOT:
      return {403, "QuotaExceeded", what};
    case ENOSPC:
      return {507, "InsufficientStorage", what};
    case ELOOP:
    case EINVAL:
      return invalid_argument(what);
    default:
      return {500, "InternalError", what};
  }
}

// Its words may name the pool or the catalog, so they go to the operator.
Fault fault_of(const Error& error) {
  if (error.code() != Code::kCancelled) warn(fmt::format("S3: {}", error.what()));
  if (error.errno_value() == ENOSPC || error.errno_value() == EDQUOT)
    return {507, "InsufficientStorage", "The volume's pool or catalog is full."};
  if (error.errno_value() == ENODATA)
    return {403, "InvalidObjectState", "The object is in the archive, and is being recalled."};
  if (error.code() == Code::kCancelled || error.code() == Code::kChanged ||
      error.errno_value() == EHOSTDOWN || volume::may_pass(error))
    return {503, "ServiceUnavailable", "The volume is out of reach. The gateway's log says why."};
  return {500, "InternalError", "The volume has failed. The gateway's log says why."};
}

}  // namespace

Fault fault_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Fault& fault) {
    return fault;
  } catch (const volume::Refusal& refusal) {
    return fault_of(refusal);
  } catch (const gateway::NoSuchVolume&) {
    return {404, "NoSuchBucket", "There is no such bucket."};
  } catch (const gateway::CutOff&) {
    return {400, "IncompleteBody", "The body ended early."};
  } catch (const Error& error) {
    return fault_of(error);
  } catch (const std::exception& error) {
    return fault_of(Error(Code::kState, "{}", error.what()));
  }
}

Fault access_denied(std::string_view message) { return {403, "AccessDenied", message}; }
Fault invalid_argument(std::string_view message) { return {400, "InvalidArgument", message}; }
Fault invalid_request(std::string_view message) { return {400, "InvalidRequest", message}; }

Fault malformed_xml() {
  return {400, "MalformedXML", "The body is not the XML that this operation takes."};
}

Fault no_such_key() { return {404, "NoSuchKey", "There is no such key."}; }

Fault no_such_upload() {
  return {404, "NoSuchUpload", "There is no such upload. It may have ended, or expired."};
}

Fault not_implemented(std::string_view what) {
  return {501, "NotImplemented", fmt::format("This gateway does not offer {}.", what)};
}

Fault precondition_failed(std::string_view header) {
  return {412, "PreconditionFailed", fmt::format("The condition {} does not hold.", header)};
}

}  // namespace headrace::s3_gateway
