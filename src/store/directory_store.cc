#include "store/directory_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdio>

#include "base/error.h"
#include "store/gather.h"
#include "store/local_file.h"
#include "store/local_tree.h"

namespace headrace {
namespace {

bool is_absent(int number) { return number == ENOENT || number == ENOTDIR; }

class DirectoryStore final : public Store, public Gatherer {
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
      // A link to nothing is listed, so that whoever needs the file fails instead of missing it.
      entries.push_back(look_at(path, Links::kFollow).info);
    }
    return entries;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    return open_file(key, open_files_);
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    return create_file(key, if_exists);
  }

  std::unique_ptr<PartWriter> create_in_parts(const std::string& key, Parts parts) override {
    return create_file_in_parts(key, parts);
  }

  void put(const std::string& key, std::string_view bytes) override {
    const auto writer = create_file_in_parts(key, {bytes.size(), bytes.size()});
    writer->write(0, bytes);
    writer->commit();
  }

  void put_pieces(const std::string& key, Pieces pieces) override {
    write_file_of_pieces(key, pieces);
  }

  void make_folder(const std::string& key) override { make_folders(key); }

  void remove(const std::string& key) override {
    if (std::remove(key.c_str()) != 0 && !is_absent(errno)) {
      throw system_error(errno, "remove", key);
    }
  }

  void clear_abandoned(const std::string& key, Duration idle) override {
    clear_temporaries(key, idle, Depth::kTree);
  }

  void clear_abandoned_at(const std::string& key, Duration idle) override {
    clear_temporaries(key, idle, Depth::kFolder);
  }

  std::shared_ptr<void> claim(const std::string& folder) override {
    make_folders(folder);
    auto lock = std::make_shared<Descriptor>(folder, O_RDONLY | O_DIRECTORY, "use as a folder");
    if (::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return nullptr;  // This file system has no locks.
      throw Error(Code::kExists, "{}: another process is writing here", folder);
    }
    clear_temporaries(folder, Duration::zero(), Depth::kFolder);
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
