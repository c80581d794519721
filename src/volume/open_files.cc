#include "volume/open_files.h"

#include "base/exit_gate.h"
#include "base/settings.h"
#include "base/workers.h"
#include "volume/compaction.h"
#include "volume/file.h"
#include "volume/rows.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestPending = std::chrono::seconds(4);
constexpr unsigned kCommitsAtOnce = 32;
// What is beyond it is left to garbage collection.
constexpr size_t kMostUnpacked = 1 << 20;

}  // namespace

OpenFiles::OpenFiles(Volume& volume)
    : volume_(volume),
      committer_([this] {
        commit_older(kLongestPending);
        return std::chrono::seconds(1);
      }),
      packer_([this] {
        pack_some();
        volume_.pool()->tend(false);
        return std::chrono::seconds(1);
      }) {}

OpenFiles::~OpenFiles() {
  committer_.stop();
  packer_.stop();
  volume_.pool()->tend(true);
}

std::shared_ptr<File> OpenFiles::share(Id id) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<File>& known = files_[id];
  std::shared_ptr<File> file = known.lock();
  if (file) return file;
  file = std::shared_ptr<File>(new File(volume_, id), [this, id](const File* closed) {
    delete closed;
    const std::lock_guard held(mutex_);
    if (const auto found = files_.find(id); found != files_.end() && found->second.expired())
      files_.erase(found);
  });
  known = file;
  return file;
}

std::shared_ptr<File> OpenFiles::find(Id id) const {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(id);
  return found == files_.end() ? nullptr : found->second.lock();
}

bool OpenFiles::has_any() const {
  const std::lock_guard lock(mutex_);
  return !files_.empty();
}

Inode OpenFiles::with_pending(Inode inode, uint64_t mark) const {
  while (inode.is_file()) {
    Inode seen = inode;
    if (const auto file = find(inode.id)) file->overlay(seen);
    if (committed_at_.at(inode.id % committed_at_.size()) <= mark) return seen;
    mark = clock_;
    const auto again =
        volume_.tables().get([&](Scope& scope) { return read_inode(scope, inode.id); });
    if (!again) break;
    inode = *again;
  }
  return inode;
}

void OpenFiles::note_commit(Id id, const Extents& extents) {
  uint64_t bytes = 0;
  for (const Extent& extent : extents)
    bytes += extent.object == 0 && extent.length > kTinyBytes ? extent.length : 0;
  const std::lock_guard lock(mutex_);
  committed_at_.at(id % committed_at_.size()) = ++clock_;
  if (bytes == 0 || unpacked_.size() >= kMostUnpacked) return;
  if (unpacked_.empty() || unpacked_.back() != id) unpacked_.push_back(id);
  unpacked_bytes_ += bytes;
}

bool OpenFiles::commit_older(Duration age) {
  std::vector<std::shared_ptr<File>> files;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, known] : files_) files.push_back(known.lock());
  }
  std::erase_if(files, [age](const auto& file) { return !file || !file->has_waited(age); });
  if (files.empty()) return true;
  std::atomic<size_t> committed = 0;
  try {
    parallel_for(files.size(), kCommitsAtOnce, [&](size_t index) {
      try {
        files[index]->commit_for_all();
        ++committed;
      } catch (const Error& error) {
        if (error.code() != Code::kCancelled) warn(error.what());
      }
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is being stopped.
  }
  return committed == files.size();
}

void OpenFiles::pack_some() {
  std::unique_lock lock(mutex_);
  if (unpacked_bytes_ < kObjectBytes) return;
  const std::set<Id> inodes(unpacked_.begin(), unpacked_.end());
  unpacked_.clear();
  unpacked_bytes_ = 0;
  lock.unlock();
  try {
    const ExitGate gate;
    pack_rows(volume_, inodes);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the bytes stay in their rows.
  }
}

}  // namespace headrace::volume
