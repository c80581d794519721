#include "store/directory_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "store/local_file.h"

namespace headrace {
namespace {

bool is_absent(int number) { return number == ENOENT || number == ENOTDIR; }

std::vector<std::string> paths_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    paths.push_back(entry->path());
  }
  if (failure && !is_absent(failure.value())) throw system_error(failure.value(), "list", folder);
  std::ranges::sort(paths);
  return paths;
}

class DirectoryStore final : public Store {
 public:
  explicit DirectoryStore(size_t most_open_files)
      : open_files_(std::make_shared<OpenFiles>(most_open_files)) {}

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    struct stat status = {};
    if (::stat(key.c_str(), &status) == 0) return describe_file(key, status);
    if (is_absent(errno)) return std::nullopt;
    throw system_error(errno, "look up", key);
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries;
    for (const std::string& path : paths_in(folder)) {
      if (path.ends_with(kTemporarySuffix)) continue;
      // A link to nothing is listed, so that whoever needs the file fails instead of missing it.
      entries.push_back(stat(path).value_or(ObjectInfo{.key = path}));
    }
    return entries;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    return open_file(key, open_files_);
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return create_file(key, if_exists);
  }

  void remove(const std::string& key) override {
    if (std::remove(key.c_str()) != 0 && !is_absent(errno)) {
      throw system_error(errno, "remove", key);
    }
  }

  std::shared_ptr<void> claim(const std::string& folder) override {
    make_folders(folder);
    auto lock = std::make_shared<Descriptor>(folder, O_RDONLY | O_DIRECTORY, "use as a folder");
    if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return nullptr;  // This file system has no locks.
      throw Error(Code::kExists, "{}: another process is writing here", folder);
    }
    for (const std::string& path : paths_in(folder)) {
      if (path.ends_with(kTemporarySuffix)) remove(path);
    }
    return lock;
  }

 private:
  std::shared_ptr<OpenFiles> open_files_;
};

}  // namespace

std::shared_ptr<Store> make_directory_store(size_t most_open_files) {
  return std::make_shared<DirectoryStore>(most_open_files);
}

}  // namespace headrace
