#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace headrace {

Error system_error(int number, std::string_view action, std::string_view path) {
  Code code = Code::kIo;
  if (number == ENOENT) code = Code::kNotFound;
  if (number == EEXIST) code = Code::kExists;
  return Error(code, "{}: cannot {}: {}", path, action, std::generic_category().message(number))
      .with_errno(number);
}

}  // namespace headrace
