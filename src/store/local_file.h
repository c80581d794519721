// The parts of the directory store that hold file descriptors.
#pragma once

#include <sys/stat.h>

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "store/store.h"

namespace headrace {

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags, std::string_view action);
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

ObjectInfo describe_file(std::string path, const struct stat& status);

class FileReader;

// Bounds the descriptors of many readers. The reader that opened its file longest ago closes it,
// and opens the same version again when it is next used.
class OpenFiles {
 public:
  explicit OpenFiles(size_t most) : most_(most) {}

  void admit(std::weak_ptr<const FileReader> reader);

 private:
  size_t most_;
  std::mutex mutex_;
  std::deque<std::weak_ptr<const FileReader>> readers_;
};

std::shared_ptr<Reader> open_file(const std::string& path, std::shared_ptr<OpenFiles> open_files);

// Writes under a hidden name, which it keeps locked, and renames at `commit`.
std::unique_ptr<Writer> create_file(const std::string& path, IfExists if_exists);

// The same, around the page cache where the file system allows.
std::unique_ptr<PartWriter> create_file_in_parts(const std::string& path, Parts parts);

// Makes the folder and those above it, durably.
void make_folders(const std::string& path);

inline constexpr std::string_view kTemporarySuffix = ".headrace-tmp";

}  // namespace headrace
