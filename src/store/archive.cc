#include "store/archive.h"

#include <cerrno>

#include "store/innermost.h"

namespace headrace {
namespace {

constexpr std::string_view kCause = "the object is archived, and has not been restored";

}  // namespace

Archive* archive_of(const Place& place) { return dynamic_cast<Archive*>(&innermost(*place.store)); }

Error frozen_error(std::string_view key, std::string_view action) {
  return Error(Code::kIo, "{}: cannot {}: {}", key, action, kCause)
      .with_hint("restore it first, as with `aws s3api restore-object`")
      .with_errno(ENODATA);
}

// The errno alone would not do: Linux gives it for an unreadable sector too.
bool is_frozen(const Error& error) {
  return error.errno_value() == ENODATA &&
         std::string_view(error.what()).find(kCause) != std::string_view::npos;
}

}  // namespace headrace
