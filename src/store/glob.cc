#include "store/glob.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"

namespace headrace {
namespace {

constexpr int kDeepestFolder = 128;

class Finder {
 public:
  explicit Finder(std::shared_ptr<Store> store) : store_(std::move(store)) {}

  // `pattern` is relative to `at`; if it is empty, all of `at` is wanted.
  // NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestFolder.
  void search(const ObjectInfo& at, std::string_view pattern, int depth) {
    if (!at.is_folder) {
      if (pattern.empty()) found_.push_back(at);
      return;
    }
    if (depth > kDeepestFolder) {
      throw Error(Code::kInvalid, "{}: is more than {} folders deep", at.key, kDeepestFolder);
    }
    const std::string part(pattern.substr(0, pattern.find('/')));
    const std::string_view rest = pattern.substr(std::min(pattern.size(), part.size() + 1));
    if (!part.empty() && part != "**") {
      if (const auto literal = (Place{store_, at.key} / part).stat()) {
        search(*literal, rest, depth + 1);
        return;
      }
    }
    if (part == "**") {
      search(at, rest, depth + 1);
      if (rest.empty()) return;
    }
    for (const ObjectInfo& entry : store_->list(at.key)) {
      const std::string name = entry.key.substr(entry.key.rfind('/') + 1);
      if (name == "__pycache__") continue;
      if (::fnmatch(part.empty() ? "*" : part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
      search(entry, part == "**" ? pattern : rest, depth + 1);
    }
  }

  std::vector<ObjectInfo> take() { return std::move(found_); }

 private:
  std::shared_ptr<Store> store_;
  std::vector<ObjectInfo> found_;
};

}  // namespace

std::vector<ObjectInfo> find_files(const Place& pattern) {
  Finder finder(pattern.store);
  const size_t wildcard = pattern.key.find_first_of("*?[");
  if (const auto literal = pattern.stat()) {
    finder.search(*literal, "", 0);
  } else if (wildcard != std::string::npos) {
    const size_t start = pattern.key.rfind('/', wildcard) + 1;
    finder.search(
        {.key = Place{nullptr, pattern.key.substr(0, start)}.parent().key, .is_folder = true},
        std::string_view(pattern.key).substr(start), 0);
  }
  return finder.take();
}

}  // namespace headrace
