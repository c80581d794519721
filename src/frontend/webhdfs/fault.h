// Hadoop's exceptions. Every failure becomes one here, once.
#pragma once

#include <exception>

#include "volume/records.h"

namespace headrace::hdfs_gateway {

enum class Thrown : std::uint8_t {
  kAccessControl,
  kAlreadyExists,
  kHadoopIllegalArgument,
  kIllegalArgument,
  kInvalidToken,
  kIo,
  kNoAttribute,
  kNotEmpty,
  kNotFound,
  kParentNotDirectory,
  kQuota,
  kRetriable,
  kSecurity,  // It has no credentials.
  kUnsupported,
};

// It is a refusal, so that an operation may throw it without failing those that commit with it.
class Fault : public volume::Refusal {
 public:
  template <typename... Args>
  Fault(Thrown thrown, fmt::format_string<Args...> format, Args&&... args)
      : Refusal(EINVAL, Error(Code::kUsage, format, std::forward<Args>(args)...)),
        thrown_(thrown) {}

  Thrown thrown() const { return thrown_; }
  int status() const;
  // With its package.
  std::string_view java_class() const;

 private:
  Thrown thrown_;
};

// `path` is that of the request.
Fault fault_of(const std::exception_ptr& failure, std::string_view path);

Fault not_found(std::string_view path);

}  // namespace headrace::hdfs_gateway
