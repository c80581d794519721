#include "open/opener.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "store/directory_store.h"

namespace headrace {
namespace {

std::string absolute_path(std::string typed) {
  if (typed == "~" || typed.starts_with("~/")) {
    if (const char* home = std::getenv("HOME")) typed.replace(0, 1, home);
  }
  std::error_code failure;
  std::filesystem::path path;
  for (const auto& part : std::filesystem::absolute(typed, failure)) {
    if (part == "..") {  // After a link, ".." is the parent of its target.
      const auto real = std::filesystem::canonical(path, failure);
      path = (failure ? path : real).parent_path();
      failure.clear();
    } else if (part != "." && !part.empty()) {
      path /= part;
    }
  }
  if (failure) throw system_error(failure.value(), "find", typed);
  return path;
}

}  // namespace

Opener make_opener() {
  return [local = make_directory_store()](const std::string& typed) -> Place {
    const std::string path = typed.starts_with("file://") ? typed.substr(7) : typed;
    if (path.empty() || path.find('\0') != std::string::npos) {
      throw Error(Code::kUsage, "{} is not a path", quote(typed));
    }
    if (has_scheme(path)) {
      throw Error(Code::kUnsupported, "{}: this release reads and writes local paths only", typed);
    }
    return {local, absolute_path(path)};
  };
}

}  // namespace headrace
