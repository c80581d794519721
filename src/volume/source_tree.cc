#include "volume/source_tree.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "store/local_file.h"

namespace headrace::volume {
namespace {

namespace fs = std::filesystem;

// Empty if a tree can hold it.
std::string split_key(std::string_view below, std::vector<std::string>& names) {
  if (below.size() > kLongestPath) return "its path is over 4,095 bytes";
  for (size_t at = 0; at <= below.size();) {
    const std::string_view name = below.substr(at, below.find('/', at) - at);
    at += name.size() + 1;
    if (name.empty()) return "it has an empty name";
    if (name == "." || name == "..") return fmt::format("it has the name '{}'", name);
    if (name.size() > kLongestName) return "it has a name of over 255 bytes";
    if (name.find('\0') != std::string_view::npos) return "it has a NUL";
    names.emplace_back(name);
  }
  return "";
}

// Unlike a store's walk, it holds no whole folder in memory, and tells files from devices.
class LocalWalk {
 public:
  using Visit = std::function<bool(const ObjectInfo&, const Making&)>;

  LocalWalk(Visit visit, const LeaveOut& leave_out)
      : visit_(std::move(visit)), leave_out_(leave_out) {}

  void run(const std::string& top) {
    struct stat status = {};
    if (::stat(top.c_str(), &status) != 0) throw system_error(errno, "list", top);
    enter(top, status);
    while (!levels_.empty()) {
      check_interrupt();
      fs::directory_iterator& entries = levels_.back().entries;
      if (entries == fs::directory_iterator()) {
        levels_.pop_back();
        continue;
      }
      const fs::path path = entries->path();
      std::error_code failure;
      entries.increment(failure);
      if (failure) throw system_error(failure.value(), "list", path.parent_path().native());
      if (!path.native().ends_with(kTemporarySuffix)) look_at(path);
    }
  }

 private:
  struct Level {
    fs::directory_iterator entries;
    std::pair<dev_t, ino_t> identity;
  };

  void enter(const std::string& folder, const struct stat& status) {
    std::error_code failure;
    levels_.push_back({fs::directory_iterator(folder, failure), {status.st_dev, status.st_ino}});
    if (failure) throw system_error(failure.value(), "list", folder);
  }

  void look_at(const std::string& path) {
    struct stat status = {};
    if (::stat(path.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG)
        throw system_error(errno, "look up", path);
      leave_out_(path, "it leads to nothing");
    } else if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      leave_out_(path, "it is neither a file nor a folder");
    } else if (std::ranges::count(levels_, std::pair(status.st_dev, status.st_ino),
                                  &Level::identity) > 0) {
      leave_out_(path, "it leads to a folder above it");
    } else if (visit_(describe_file(path, status), {.mode = status.st_mode & (S_IFMT | ACCESSPERMS),
                                                    .uid = status.st_uid,
                                                    .gid = status.st_gid}) &&
               S_ISDIR(status.st_mode)) {
      enter(path, status);
    }
  }

  Visit visit_;
  const LeaveOut& leave_out_;
  std::vector<Level> levels_;
};

}  // namespace

void walk_source(const Place& top, const std::function<void(Source)>& visit,
                 const LeaveOut& leave_out) {
  const size_t start = (top / "").key.size();
  const auto take = [&](const ObjectInfo& info, const Making& making) {
    Source source{.info = info, .making = making};
    const std::string reason = split_key(std::string_view(info.key).substr(start), source.names);
    reason.empty() ? visit(std::move(source)) : leave_out(info.key, reason);
    return reason.empty();
  };
  if (!top.is_remote()) {
    LocalWalk(take, leave_out).run(top.key);
    return;
  }
  Making making{.uid = ::geteuid(), .gid = ::getegid()};
  top.store->walk(top.key, [&](const ObjectInfo& info) {
    making.mode = info.is_folder ? S_IFDIR | 0755 : S_IFREG | 0644;
    take(info, making);
  });
}

// The last "?word=" of a URL is an option, so a key that has one needs an empty option after it.
std::string exact_place(const Place& place) {
  if (!place.is_remote() || !place.store->query().empty() ||
      place.key.find('?') == std::string::npos) {
    return place.typed();
  }
  return place.key + (place.key.starts_with("s3:") ? "?profile=" : "?user=");
}

}  // namespace headrace::volume
