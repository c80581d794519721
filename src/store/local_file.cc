#include "store/local_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "store/direct_file.h"
#include "store/gather.h"
#include "store/local_tree.h"

namespace headrace {
namespace {

ObjectInfo describe_open(const std::string& path, const Descriptor& file) {
  struct stat status = {};
  if (::fstat(file.get(), &status) != 0) throw system_error(errno, "read", path);
  if (!S_ISREG(status.st_mode)) {
    throw Error(Code::kInvalid, "{}: is {}", path,
                S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  return describe_file(path, status);
}

std::string folder_of(const std::string& path) { return std::filesystem::path(path).parent_path(); }

void sync_folder(const std::string& path) {
  const Descriptor folder(path, O_RDONLY | O_DIRECTORY, "open");
  // Some network file systems cannot sync a folder, and do not need to.
  if (::fsync(folder.get()) != 0 && errno != EINVAL) throw system_error(errno, "sync", path);
}

class FileWriter final : public Writer {
 public:
  FileWriter(std::string path, IfExists if_exists) : path_(std::move(path)), if_exists_(if_exists) {
    // Until it is locked, the file looks abandoned, and may be cleared.
    do {
      temporary_ = temporary_for(path_);
      file_ = std::make_unique<Descriptor>(temporary_, O_WRONLY | O_CREAT | O_EXCL, "create");
    } while (::flock(file_->get(), LOCK_EX) == 0 &&
             look_at(temporary_, Links::kKeep).kind == FileKind::kAbsent);
  }

  ~FileWriter() override { ::unlink(temporary_.c_str()); }

  void append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = ::write(file_->get(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw system_error(errno, "write", path_);
      bytes.remove_prefix(static_cast<size_t>(count));
      unflushed_bytes_ += static_cast<size_t>(count);
    }
    if (unflushed_bytes_ >= kFlushBytes) {  // The disk works meanwhile, so `commit` is short.
      ::sync_file_range(file_->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      unflushed_bytes_ = 0;
    }
  }

  void commit() override {
    if (::fsync(file_->get()) != 0) throw system_error(errno, "write", path_);
    version_ = describe_open(path_, *file_).version;
    if (publish() != 0) throw system_error(errno, "create", path_);
    sync_folder(folder_of(path_));
  }

  std::string version() const override { return version_; }

  const std::string& temporary() const { return temporary_; }
  int descriptor() const { return file_->get(); }

 private:
  static constexpr uint64_t kFlushBytes = 4 * kMiB;

  int publish() const {
    const char* from = temporary_.c_str();
    if (if_exists_ == IfExists::kReplace) return ::rename(from, path_.c_str());
    if (::renameat2(AT_FDCWD, from, AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) == 0) return 0;
    // NFS has no such rename, but it has links.
    return errno == EINVAL || errno == ENOSYS ? ::link(from, path_.c_str()) : -1;
  }

  std::string path_;
  std::string temporary_;
  std::string version_;
  IfExists if_exists_;
  std::unique_ptr<Descriptor> file_;
  uint64_t unflushed_bytes_ = 0;
};

// Direct writes cost no copy, and leave the page cache to the data being trained on.
class FilePartWriter final : public PartWriter, public DirectFile {
 public:
  FilePartWriter(const std::string& path, Parts parts)
      : path_(path), parts_(parts), file_(path, IfExists::kReplace) {
    if (parts.object_bytes < kSmallestDirect) return;
    // Writes that extend a file take turns. A full disk shows here too, before any work is done.
    if (::fallocate(file_.descriptor(), 0, 0, static_cast<off_t>(parts.object_bytes)) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
      throw system_error(errno, "write", path_);
    }
    try {
      direct_ = std::make_unique<Descriptor>(file_.temporary(), O_WRONLY | O_DIRECT, "open");
    } catch (const Error&) {
      direct_ = nullptr;  // This file system has no direct writes.
    }
  }

  void write(size_t part, std::string_view bytes) override {
    write_at(part * parts_.part_bytes, bytes);
  }

  // The whole file. What is aligned goes in one call, and whatever that leaves piece by piece.
  void write_pieces(Pieces pieces) {
    std::vector<iovec> aligned;
    for (const std::string_view piece : pieces) {
      if (!direct_ || WriteSteps::bytes() != kNever || aligned.size() == IOV_MAX ||
          (piece.size() | reinterpret_cast<uintptr_t>(piece.data())) % kPage != 0) {
        break;
      }
      aligned.push_back({const_cast<char*>(piece.data()), piece.size()});
    }
    const uint64_t written = aligned.empty()
                                 ? 0
                                 : std::max<ssize_t>(::pwritev(direct_->get(), aligned.data(),
                                                               static_cast<int>(aligned.size()), 0),
                                                     0);
    for (uint64_t offset = 0; const std::string_view piece : pieces) {
      const uint64_t done = std::clamp(written, offset, offset + piece.size()) - offset;
      if (done < piece.size()) write_at(offset + done, piece.substr(done));
      offset += piece.size();
    }
  }

  void commit() override { file_.commit(); }

  int direct_descriptor() const override { return direct_ ? direct_->get() : -1; }

 private:
  void write_at(uint64_t offset, std::string_view bytes) {
    while (!bytes.empty()) {
      const bool is_direct = direct_ && !is_refused_ && bytes.size() >= kPage &&
                             (offset | reinterpret_cast<uintptr_t>(bytes.data())) % kPage == 0;
      const ssize_t count = ::pwrite(
          is_direct ? direct_->get() : file_.descriptor(), bytes.data(),
          is_direct ? std::min(bytes.size() / kPage * kPage, WriteSteps::bytes()) : bytes.size(),
          static_cast<off_t>(offset));
      if (count >= 0) {
        bytes.remove_prefix(static_cast<size_t>(count));
        offset += static_cast<uint64_t>(count);
      } else if (is_direct && (errno == EINVAL || errno == EFAULT)) {
        is_refused_ = true;
      } else if (errno != EINTR) {
        throw system_error(errno, "write", path_);
      }
    }
    if (!direct_ || is_refused_) ::sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }

  static constexpr uint64_t kPage = 4 * kKiB;
  static constexpr uint64_t kSmallestDirect = kMiB;

  std::string path_;
  Parts parts_;
  FileWriter file_;
  std::unique_ptr<Descriptor> direct_;
  std::atomic<bool> is_refused_{false};
};

}  // namespace

class FileReader final : public Reader, public std::enable_shared_from_this<FileReader> {
 public:
  FileReader(const std::string& path, std::shared_ptr<OpenFiles> open_files)
      : open_files_(std::move(open_files)),
        file_(open_for_reading(path)),
        info_(describe_open(path, *file_)) {}

  const ObjectInfo& info() const override { return info_; }

  void read(uint64_t offset, std::span<char> out) const override {
    const auto file = descriptor();
    while (!out.empty()) {
      const ssize_t count =
          ::pread(file->get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw system_error(errno, fmt::format("read at byte {}", offset), info_.key);
      if (count == 0) throw changed(describe_open(info_.key, *file));
      out = out.subspan(static_cast<size_t>(count));
      offset += static_cast<uint64_t>(count);
    }
  }

  void check_unchanged() const override { expect_version(*descriptor()); }

  void will_need(Interval range) const override {
    ::posix_fadvise(descriptor()->get(), static_cast<off_t>(range.begin),
                    static_cast<off_t>(range.size()), POSIX_FADV_WILLNEED);
  }

  void close() const {
    const std::lock_guard lock(mutex_);
    file_.reset();
  }

 private:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  static std::shared_ptr<const Descriptor> open_for_reading(const std::string& path) {
    return std::make_shared<const Descriptor>(path, O_RDONLY | O_NONBLOCK, "open");
  }

  std::shared_ptr<const Descriptor> descriptor() const {
    std::unique_lock lock(mutex_);
    if (file_) return file_;
    auto file = open_for_reading(info_.key);
    expect_version(*file);
    file_ = file;
    lock.unlock();
    open_files_->admit(weak_from_this());
    return file;
  }

  void expect_version(const Descriptor& file) const {
    const ObjectInfo now = describe_open(info_.key, file);
    if (now.version != info_.version) throw changed(now);
  }

  Error changed(const ObjectInfo& now) const {
    if (now.size >= info_.size) {
      return {Code::kChanged, "{}: changed while it was being read", info_.key};
    }
    return {Code::kChanged, "{}: was truncated from {} to {} bytes while it was being read",
            info_.key, format_count(info_.size), format_count(now.size)};
  }

  std::shared_ptr<OpenFiles> open_files_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Descriptor> file_;
  ObjectInfo info_;
};

Descriptor::Descriptor(const std::string& path, int flags, std::string_view action)
    : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) throw system_error(errno, action, path);
}

Descriptor::~Descriptor() { ::close(number_); }

ObjectInfo describe_file(std::string path, const struct stat& status) {
  return {.key = std::move(path),
          .size = S_ISDIR(status.st_mode) ? 0 : static_cast<uint64_t>(status.st_size),
          .version = fmt::format("{:x}-{:x}-{:x}.{:x}", status.st_ino, status.st_size,
                                 status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
          .is_folder = S_ISDIR(status.st_mode),
          .modified_ms = (status.st_mtim.tv_sec * 1000) + (status.st_mtim.tv_nsec / 1'000'000),
          .changed_ns = (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec};
}

void OpenFiles::admit(std::weak_ptr<const FileReader> reader) {
  std::shared_ptr<const FileReader> oldest;
  {
    const std::lock_guard lock(mutex_);
    readers_.push_back(std::move(reader));
    if (readers_.size() > most_) std::erase_if(readers_, [](auto& r) { return r.expired(); });
    if (readers_.size() <= most_) return;
    oldest = readers_.front().lock();
    readers_.pop_front();
  }
  if (oldest) oldest->close();
}

std::shared_ptr<Reader> open_file(const std::string& path, std::shared_ptr<OpenFiles> open_files) {
  OpenFiles& files = *open_files;
  auto reader = std::make_shared<FileReader>(path, std::move(open_files));
  files.admit(reader);
  return reader;
}

std::unique_ptr<Writer> create_file(const std::string& path, IfExists if_exists) {
  make_folders(folder_of(path));
  return std::make_unique<FileWriter>(path, if_exists);
}

std::unique_ptr<PartWriter> create_file_in_parts(const std::string& path, Parts parts) {
  make_folders(folder_of(path));
  return std::make_unique<FilePartWriter>(path, parts);
}

void write_file_of_pieces(const std::string& path, Pieces pieces) {
  uint64_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += piece.size();
  make_folders(folder_of(path));
  FilePartWriter writer(path, {bytes, bytes});
  writer.write_pieces(pieces);
  writer.commit();
}

void make_folders(const std::string& path) {
  std::filesystem::path folder;
  for (const auto& name : std::filesystem::path(path)) {
    folder /= name;
    struct stat status = {};
    if (::stat(folder.c_str(), &status) == 0) continue;
    if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) {
      throw system_error(errno, "create the folder", folder.string());
    }
    sync_folder(folder.parent_path());
  }
}

}  // namespace headrace
