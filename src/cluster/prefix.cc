#include "cluster/prefix.h"

#include <filesystem>

#include "store/links.h"
#include "store/place.h"

namespace headrace::cluster {

Typed split_typed(std::string_view typed) {
  const size_t mark = typed.rfind('?');
  if (typed.starts_with('/') || is_in_volume(typed) || mark == std::string_view::npos)
    return {typed, {}};
  const std::string_view query = typed.substr(mark);
  if (!query.starts_with("?profile=") && !query.starts_with("?user=")) return {typed, {}};
  return {typed.substr(0, mark), query.ends_with('=') ? "" : query};
}

bool is_clean(std::string_view typed) {
  std::string_view key = split_typed(typed).key;
  if (key == "/") return true;
  if (key.find('\0') != std::string_view::npos) return false;
  if (!key.starts_with('/') && !has_scheme(key)) return false;
  key.remove_prefix(key.starts_with('/') ? 1 : key.find("://") + 3);
  while (true) {
    const std::string_view part = key.substr(0, key.find('/'));
    if (part.empty() || part == "." || part == "..") return false;
    // HDFS names every file by its number below this.
    if (part == ".reserved" && !typed.starts_with('/') && !typed.starts_with("s3:") &&
        !is_in_volume(typed))
      return false;
    if (part.size() == key.size()) return true;
    key.remove_prefix(part.size() + 1);
  }
}

bool covers(std::string_view prefix, std::string_view typed) {
  const Typed outer = split_typed(prefix);
  const Typed inner = split_typed(typed);
  return outer.query == inner.query && inner.key.starts_with(outer.key) &&
         (inner.key.size() == outer.key.size() || outer.key == "/" || outer.key == kVolumeScheme ||
          inner.key[outer.key.size()] == '/');
}

std::string without_links(const std::string& typed) {
  if (!typed.starts_with('/')) return typed;
  std::error_code failure;
  const std::filesystem::path real = std::filesystem::weakly_canonical(typed, failure);
  return failure ? typed : real.string();
}

}  // namespace headrace::cluster
