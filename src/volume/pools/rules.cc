#include "volume/pools/rules.h"

#include <fnmatch.h>

namespace headrace::volume {
namespace {

std::vector<std::string> split(std::string_view path) {
  std::vector<std::string> names;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find('/', at), path.size());
    if (end > at) names.emplace_back(path.substr(at, end - at));
    at = end + 1;
  }
  return names;
}

}  // namespace

bool matches(std::string_view pattern, std::string_view path) {
  const std::vector<std::string> names = split(path);
  // Whether the parts so far match so many names.
  std::vector<bool> reached(names.size() + 1);
  reached[0] = true;
  for (const std::string& part : split(pattern)) {
    std::vector<bool> next(reached.size());
    for (size_t count = 0; count < next.size(); ++count) {
      next[count] = part == "**" ? reached[count] || (count > 0 && next[count - 1])
                                 : count > 0 && reached[count - 1] &&
                                       ::fnmatch(part.c_str(), names[count - 1].c_str(), 0) == 0;
    }
    reached = std::move(next);
  }
  return std::ranges::count(reached, true) > 0;
}

size_t pool_for(const Layout& layout, const FileFacts& file, double fullness, bool is_warm) {
  size_t last = 0;
  for (const SinkRule& rule : layout.rules) {
    const bool is_met = file.age >= rule.older_than && file.unread >= rule.unread_for &&
                        (rule.fuller_than > 0 ? fullness > rule.fuller_than : !is_warm) &&
                        (rule.path.empty() || (file.path && matches(rule.path, *file.path)));
    const PoolSpec* const pool = is_met ? layout.pool_named(rule.to) : nullptr;
    if (pool != nullptr && !pool->is_retiring())
      last = std::max<size_t>(last, pool - layout.pools.data());
  }
  return last;
}

}  // namespace headrace::volume
