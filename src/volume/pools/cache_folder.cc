#include "volume/pools/cache_folder.h"

#include "base/host_name.h"
#include "base/text.h"
#include "volume/survey.h"

namespace headrace::volume {

CacheFolder::CacheFolder(const Members& members, const WriteCacheOptions& options)
    : most_bytes_(options.most_bytes) {
  const Place top = members.opener()(options.dir);
  if (top.is_remote()) throw Error(Code::kUsage, "{}: a write cache is a local folder", top.key);
  name_ = fmt::format("{}:{}", host_name(), top.key);
  folder_ = find(members, name_);
  claim_ = folder_.store->claim(folder_.key);
  ::chmod(folder_.key.c_str(), 0700);
  folder_.store->clear_abandoned(folder_.key, Duration::zero());
  scan_member(0, folder_, [this](const std::vector<Stored>& page) {
    for (const Stored& stored : page) bytes_ += stored.size;
  });
}

Place CacheFolder::find(const Members& members, const std::string& name) {
  const std::string host = host_name() + ":";
  if (!name.starts_with(host + "/"))
    throw Error(Code::kNotFound, "{}: is on another host", printable(name));
  // Not the name that a member in the same place would have.
  return members.opener()(name.substr(host.size())) / (members.volume().identity + ".cache");
}

bool CacheFolder::has(const Members& members, const std::string& name, const Object& object) {
  return name.starts_with(host_name() + ":/") && (find(members, name) / object.location).stat();
}

bool CacheFolder::try_put(const std::string& location, std::string_view bytes) {
  try {
    if (bytes_.fetch_add(bytes.size()) + bytes.size() <= most_bytes_) {
      folder_.store->put((folder_ / location).key, bytes);
      return true;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the pool takes it.
  }
  bytes_ -= bytes.size();
  return false;
}

void CacheFolder::remove(const std::string& location, uint64_t bytes) {
  (folder_ / location).remove();
  bytes_ -= std::min(bytes, bytes_.load());
}

}  // namespace headrace::volume
