#include "node/disk/disk_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <set>

#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "store/local_file.h"

namespace headrace::node {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestKeyBytes = 1024;
constexpr size_t kMostEntries = 4096;
constexpr size_t kScratchBytes = 128 * kKiB;

bool is_absent(int number) { return number == ENOENT || number == ENOTDIR; }

bool is_shown(FileKind kind) { return kind == FileKind::kFile || kind == FileKind::kFolder; }

Error no_object(const DiskFolder::Expected& expected) {
  if (!expected.version.empty()) return {Code::kChanged, "it was removed after it was opened"};
  return Error(Code::kNotFound, "there is no such object").with_errno(ENOENT);
}

// The first of the names after `after`, and one more than a page holds if there are so many.
std::set<std::string> first_names(const std::string& folder, const std::string& after) {
  std::set<std::string> names;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    check_interrupt();
    std::string name = entry->path().filename();
    if (name <= after || name.ends_with(kTemporarySuffix) ||
        (names.size() > kMostEntries && name > *names.rbegin())) {
      continue;
    }
    std::error_code unknown;
    if (entry->is_symlink(unknown) || entry->is_other(unknown)) continue;
    names.insert(std::move(name));
    if (names.size() > kMostEntries + 1) names.erase(std::prev(names.end()));
  }
  if (failure && !is_absent(failure.value())) throw system_error(failure.value(), "list", folder);
  return names;
}

uint32_t crc_of(const std::string& path, const Descriptor& file, Interval range) {
  thread_local std::string scratch(kScratchBytes, '\0');
  uint32_t crc = 0;
  for (uint64_t at = range.begin; at < range.end;) {
    const ssize_t count = ::pread(file.get(), scratch.data(),
                                  std::min(scratch.size(), range.end - at), static_cast<off_t>(at));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw system_error(errno, "read", path);
    if (count == 0) throw Error(Code::kChanged, "it was truncated while it was being read");
    const auto size = static_cast<size_t>(count);
    const uint32_t own = crc32c({scratch.data(), size});
    crc = at == range.begin ? own : join_crc32c(crc, own, size);
    at += size;
  }
  return crc;
}

}  // namespace

DiskFolder::DiskFolder(const std::string& name, const std::string& path) {
  std::error_code failure;
  path_ = fs::canonical(path, failure);
  const LocalEntry found = failure ? LocalEntry() : look_at(path_, Links::kKeep);
  if (found.kind != FileKind::kFolder) {
    throw Error(Code::kUsage, "the disk {}: {}: {}", name, printable(path),
                failure ? failure.message() : "is not a folder")
        .with_hint("a disk's folder is never made, since its device may only be unmounted");
  }
  device_ = found.device;
}

std::string DiskFolder::path_of(const std::string& key) const {
  if (key.size() > kLongestKeyBytes || key.find('\0') != std::string::npos)
    throw Error(Code::kUsage, "a key on a disk has up to 1,024 bytes, and no NUL");
  // Or else a write would fill the device below the mount, and a read find every object absent.
  if (const LocalEntry top = look_at(path_, Links::kKeep);
      top.kind != FileKind::kFolder || top.device != device_) {
    throw Error(Code::kIo, "the disk's folder is gone, or on another device than at the start")
        .with_hint("mount it again, and restart its node");
  }
  std::string path = path_;
  for (size_t at = 0; !key.empty() && at <= key.size();) {
    const std::string_view name = std::string_view(key).substr(at, key.find('/', at) - at);
    if (name.empty() || name == "." || name == ".." || name.ends_with(kTemporarySuffix)) {
      throw Error(Code::kUsage, "no part of a key on a disk is empty, '.' or '..', or ends in {}",
                  kTemporarySuffix);
    }
    path.append("/").append(name);
    if (look_at(path, Links::kKeep).kind == FileKind::kLink)
      throw Error(Code::kDenied, "{} is a link, which a disk does not follow", quote(name));
    at += name.size() + 1;
  }
  return path;
}

std::optional<ObjectInfo> DiskFolder::stat(const std::string& key) const {
  LocalEntry found = look_at(path_of(key), Links::kKeep);
  if (!is_shown(found.kind)) return std::nullopt;
  found.info.key = key;
  return found.info;
}

DiskFolder::Page DiskFolder::list(const std::string& key, const std::string& after) const {
  const std::string folder = path_of(key);
  Page page;
  // All the names may be removed before they are looked at, and an empty page ends a listing.
  for (std::string from = after;;) {
    std::set<std::string> names = first_names(folder, from);
    page.has_more = names.size() > kMostEntries;
    if (page.has_more) names.erase(std::prev(names.end()));
    for (const std::string& name : names) {
      check_interrupt();
      LocalEntry found = look_at(fmt::format("{}/{}", folder, name), Links::kKeep);
      if (is_shown(found.kind)) page.entries.emplace_back(std::move(found.info)).key = name;
    }
    if (!page.has_more || !page.entries.empty()) return page;
    from = *names.rbegin();
  }
}

DiskFolder::Bytes DiskFolder::read(const std::string& key, Interval range,
                                   const Expected& expected) const {
  const std::string path = path_of(key);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int number = ::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (number < 0) throw is_absent(errno) ? no_object(expected) : system_error(errno, "open", path);
  const auto file = std::make_shared<const Descriptor>(number);
  struct stat status = {};
  if (::fstat(number, &status) != 0) throw system_error(errno, "read", path);
  if (!S_ISREG(status.st_mode)) throw no_object(expected);
  const ObjectInfo found = describe_file(path, status);
  if (!expected.version.empty() && found.version != expected.version)
    throw Error(Code::kChanged, "it was replaced after it was opened");
  if (expected.size && found.size != *expected.size)
    throw Error(Code::kChanged, "it has {} bytes, not {}", found.size, *expected.size);
  if (range.end > found.size) throw Error(Code::kUsage, "it has only {} bytes", found.size);
  return {{number, range, file}, crc_of(path, *file, range)};
}

void DiskFolder::remove(const std::string& key) const {
  const std::string path = path_of(key);
  if (!key.empty() && std::remove(path.c_str()) != 0 && !is_absent(errno))
    throw system_error(errno, "remove", path);
}

}  // namespace headrace::node
