#include "node/cache_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/host_name.h"
#include "base/process.h"
#include "cache/page.h"
#include "store/local_file.h"

namespace headrace::node {
namespace {

constexpr uint64_t kLargestDefaultBytes = 64 * kGiB;
constexpr int kMostNodes = 1024;

struct Identity {
  uint64_t id = 0;
  uint64_t default_bytes = 0;
  uint64_t check = 0;  // Of the host's name too, since disks are cloned.

  uint64_t expected_check() const { return hash_bytes(host_name(), id ^ default_bytes); }
};

}  // namespace

CacheFolder::CacheFolder(const std::string& dir) : id_(random_id().substr(0, 12)) {
  if (dir.empty()) return;
  make_folders(dir);
  for (int number = 0; number < kMostNodes && blocks_.empty(); ++number) {
    // What is cached may be private.
    const std::string folder = fmt::format("{}/node-{}", dir, number);
    if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
      throw system_error(errno, "create", folder);
    // The name holds the layout's version. Another layout gets another folder.
    if (file_.emplace(folder + "/identity").try_lock({0, 1})) blocks_ = folder + "/blocks-1";
  }
  if (blocks_.empty() || !file_)
    throw Error(Code::kIo, "{}: has {} nodes already", dir, kMostNodes);
  Identity identity;
  file_->read(0, std::span(&identity, 1));
  if (identity.check != identity.expected_check()) {
    identity = {hash_bytes(id_) >> 16U, std::min(file_->possible_size() / 2, kLargestDefaultBytes)};
    identity.check = identity.expected_check();
    file_->write(0, std::span(&identity, 1));
  }
  id_ = fmt::format("{:012x}", identity.id);
  default_bytes_ = identity.default_bytes;
}

}  // namespace headrace::node
