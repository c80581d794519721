// S3's errors. Every failure becomes one here, once.
#pragma once

#include <exception>

#include "volume/records.h"

namespace headrace::s3_gateway {

// It is a refusal, so that an operation may throw it without failing those that commit with it.
class Fault : public volume::Refusal {
 public:
  // `name` is a literal: S3's code.
  Fault(int status, std::string_view name, std::string_view message)
      : Refusal(EINVAL, Error(Code::kUsage, "{}", message)), status_(status), name_(name) {}

  int status() const { return status_; }
  std::string_view name() const { return name_; }
  // The id of the delete marker that the request has met, or null.
  const std::string* marker() const { return marker_.get(); }
  Fault with_marker(std::string id) && {
    marker_ = std::make_shared<const std::string>(std::move(id));
    return std::move(*this);
  }

 private:
  int status_;
  std::string_view name_;
  std::shared_ptr<const std::string> marker_;
};

Fault fault_of(const std::exception_ptr& failure);

Fault access_denied(std::string_view message);
Fault invalid_argument(std::string_view message);
Fault invalid_request(std::string_view message);
Fault malformed_xml();
Fault no_such_key();
Fault no_such_upload();
Fault not_implemented(std::string_view what);
Fault precondition_failed(std::string_view header);

}  // namespace headrace::s3_gateway
