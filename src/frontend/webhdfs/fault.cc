#include "frontend/webhdfs/fault.h"

#include <algorithm>
#include <array>

#include "base/settings.h"
#include "frontend/gateway/gateway.h"

namespace headrace::hdfs_gateway {
namespace {

struct Exception {
  int status;
  std::string_view java_class;
};

// In the order of Thrown.
constexpr auto kExceptions = std::to_array<Exception>({
    {403, "org.apache.hadoop.security.AccessControlException"},
    {403, "org.apache.hadoop.fs.FileAlreadyExistsException"},
    {400, "org.apache.hadoop.HadoopIllegalArgumentException"},
    {400, "java.lang.IllegalArgumentException"},
    {403, "org.apache.hadoop.security.token.SecretManager$InvalidToken"},
    {403, "java.io.IOException"},
    {403, "org.apache.hadoop.hdfs.protocol.XAttrNotFoundException"},
    {403, "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"},
    {404, "java.io.FileNotFoundException"},
    {403, "org.apache.hadoop.fs.ParentNotDirectoryException"},
    {403, "org.apache.hadoop.hdfs.protocol.QuotaExceededException"},
    {403, "org.apache.hadoop.ipc.RetriableException"},
    {401, "java.lang.SecurityException"},
    {400, "java.lang.UnsupportedOperationException"},
});

Thrown thrown_for(int number) {
  switch (number) {
    case EACCES:
    case EPERM:
      return Thrown::kAccessControl;
    case EEXIST:
    case EISDIR:
      return Thrown::kAlreadyExists;
    case ENOTDIR:
      return Thrown::kParentNotDirectory;
    case ENOTEMPTY:
      return Thrown::kNotEmpty;
    case ENOENT:
    case ESTALE:
      return Thrown::kNotFound;
    case EDQUOT:
      return Thrown::kQuota;
    case EAGAIN:
      return Thrown::kRetriable;
    case EINVAL:
      return Thrown::kIllegalArgument;
    default:
      return Thrown::kIo;
  }
}

// Its words may name the pool or the catalog, so they go to the operator.
Fault fault_of(const Error& error) {
  if (error.code() != Code::kCancelled) warn(fmt::format("WebHDFS: {}", error.what()));
  if (error.errno_value() == ENOSPC || error.errno_value() == EDQUOT)
    return {Thrown::kIo, "The volume's pool or catalog is full."};
  if (error.code() == Code::kCancelled || error.code() == Code::kChanged || volume::may_pass(error))
    return {Thrown::kRetriable, "The volume is out of reach. The gateway's log says why."};
  return {Thrown::kIo, "The volume has failed. The gateway's log says why."};
}

}  // namespace

int Fault::status() const { return kExceptions.at(static_cast<size_t>(thrown_)).status; }

std::string_view Fault::java_class() const {
  return kExceptions.at(static_cast<size_t>(thrown_)).java_class;
}

Fault fault_of(const std::exception_ptr& failure, std::string_view path) {
  try {
    std::rethrow_exception(failure);
  } catch (const Fault& fault) {
    return fault;
  } catch (const volume::Refusal& refusal) {
    return {thrown_for(refusal.errno_value()), "{}: {}", path, refusal.what()};
  } catch (const gateway::NoSuchVolume&) {
    return not_found(path);
  } catch (const gateway::CutOff&) {
    return {Thrown::kIo, "The body ended early."};
  } catch (const Error& error) {
    return fault_of(error);
  } catch (const std::exception& error) {
    return fault_of(Error(Code::kState, "{}", error.what()));
  }
}

Fault not_found(std::string_view path) {
  return {Thrown::kNotFound, "File does not exist: {}", path};
}

}  // namespace headrace::hdfs_gateway
