#include "frontend/fuse/mount_table.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace headrace::fuse {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

// The kernel writes a space, a tab, a newline and a backslash in octal.
std::string unescaped(const std::string& text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && at + 3 < text.size()) {
      plain += static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8));
      at += 3;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

// `realpath` would look at the folder itself.
fs::path without_links(fs::path path) {
  std::error_code failure;
  path = fs::absolute(path, failure);
  for (int links = 0; links < kMostLinks; ++links) {
    while (path.has_relative_path() && (!path.has_filename() || path.filename() == "."))
      path = path.parent_path();
    path = (fs::weakly_canonical(path.parent_path(), failure) / path.filename()).lexically_normal();
    const fs::path target = fs::read_symlink(path, failure);
    if (failure) break;
    path = path.parent_path() / target;
  }
  return path;
}

}  // namespace

std::optional<Mounted> find_mount(const std::string& folder) {
  const std::string wanted = without_links(folder);
  std::optional<Mounted> found;
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    std::string skipped;
    Mounted mounted;
    std::istringstream(line) >> skipped >> skipped >> mounted.device >> skipped >> mounted.folder;
    mounted.folder = unescaped(mounted.folder);
    if (mounted.folder != wanted) continue;
    found =
        line.find(" - fuse.headrace ") != std::string::npos ? std::optional(mounted) : std::nullopt;
  }
  return found;
}

}  // namespace headrace::fuse
