// multipart/form-data as S3 takes it: some fields, and then one that is called "file". It reads
// bytes that arrive in any pieces.
#pragma once

#include <functional>

#include "net/http.h"

namespace headrace::s3_gateway {

// All of it throws a Fault, and then it is of no more use.
class FormParser {
 public:
  struct Events {
    // The fields that come before the file, by their names in lower case.
    std::function<void(Headers fields, const std::string& file_name)> begin;
    std::function<void(std::string_view)> take;
  };

  FormParser(std::string_view content_type, Events events);

  void add(std::string_view bytes);
  // Throws unless the file has ended.
  void finish() const;

 private:
  enum class State : std::uint8_t { kFields, kFile, kRest };

  bool read_field();

  Events events_;
  std::string delimiter_;
  State state_ = State::kFields;
  std::string input_ = "\r\n";  // The first delimiter has no line before it.
  Headers fields_;
  size_t field_bytes_ = 0;
};

}  // namespace headrace::s3_gateway
