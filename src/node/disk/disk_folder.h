// The folder behind a disk that a node offers. Only its plain files and folders can be reached: no
// link is followed, and nothing else is listed.
#pragma once

#include <sys/types.h>

#include "net/http_server.h"
#include "store/local_tree.h"

namespace headrace::node {

// Thread-safe. A key is a relative path, or empty for the folder itself. Messages give only the
// cause, since the caller knows the place by another name.
class DiskFolder {
 public:
  struct Page {
    std::vector<ObjectInfo> entries;  // Their keys are bare names.
    bool has_more = false;
  };

  // What a read holds the object to. Either may be left out.
  struct Expected {
    std::optional<uint64_t> size;
    std::string version;
  };

  struct Bytes {
    FileRange file;
    uint32_t crc = 0;
  };

  // Throws kUsage, naming the disk, unless `path` is a folder.
  DiskFolder(const std::string& name, const std::string& path);

  const std::string& path() const { return path_; }

  // Throws kUsage or kDenied if it could lead elsewhere, and kIo if the folder has gone.
  std::string path_of(const std::string& key) const;

  std::optional<ObjectInfo> stat(const std::string& key) const;
  // Those whose names come after `after`, in order.
  Page list(const std::string& key, const std::string& after) const;
  // The bytes are read once here, so that a bad sector is an error and not a broken connection, and
  // the server's threads find them in the page cache.
  Bytes read(const std::string& key, Interval range, const Expected& expected) const;
  // An object or an empty folder. The disk's own folder stays.
  void remove(const std::string& key) const;

 private:
  std::string path_;
  dev_t device_ = 0;
};

}  // namespace headrace::node
