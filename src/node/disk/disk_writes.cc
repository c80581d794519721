#include "node/disk/disk_writes.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cluster/prefix.h"
#include "store/local_file.h"

namespace headrace::node {
namespace {

constexpr size_t kMostOpen = 1024;
constexpr Duration kLongestIdle = std::chrono::hours(1);
// A client repeats a request within a second.
constexpr size_t kMostFinished = 4096;

}  // namespace

std::string DiskWrites::add(const Part& part) {
  if (part.offset == 0)
    drop_if([](const Open& open) { return since(open.used_at) > kLongestIdle; });
  const std::shared_ptr<Write> write = write_for(part);
  const std::lock_guard lock(write->mutex);
  const bool is_committed = !write->version.empty();
  if (part.offset + part.bytes.size() <= write->size && (is_committed || !part.is_last))
    return write->version;
  if (is_committed || part.offset != write->size)
    throw Error(Code::kUsage, "the write has {} bytes, and its next part starts there",
                write->size);
  try {
    if (!write->file) write->file = create_file(part.path, part.if_exists);
    write->file->append(part.bytes);
    write->size += part.bytes.size();
    if (!part.is_last) return "";
    write->file->commit();
  } catch (...) {
    // For a repeat that waits for the lock.
    write->file = nullptr;
    write->size = 0;
    drop(part.id);
    throw;
  }
  write->version = std::exchange(write->file, nullptr)->version();
  finish(part.id);
  return write->version;
}

std::shared_ptr<DiskWrites::Write> DiskWrites::write_for(const Part& part) {
  const std::lock_guard lock(mutex_);
  for (auto* const writes : {&open_, &finished_}) {
    const auto known = writes->find(part.id);
    if (known == writes->end()) continue;
    if (known->second.path != part.path) throw Error(Code::kUsage, "the write is of another key");
    known->second.used_at = Clock::now();
    return known->second.write;
  }
  if (part.offset > 0)
    throw Error(Code::kIo, "its earlier parts are gone: the node restarted, or they lay idle");
  if (!part.is_last && open_.size() >= kMostOpen)
    throw Error(Code::kIo, "the disk has {} unfinished writes", format_count(kMostOpen));
  return (open_[part.id] = {part.path, Clock::now(), std::make_shared<Write>()}).write;
}

void DiskWrites::finish(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (!finished_.insert(open_.extract(id)).inserted) return;
  finished_order_.push_back(id);
  if (finished_order_.size() <= kMostFinished) return;
  finished_.erase(finished_order_.front());
  finished_order_.pop_front();
}

// Files are removed outside the lock, here and below.
void DiskWrites::drop(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto dropped = open_.extract(id);
  lock.unlock();
}

void DiskWrites::drop_if(const std::function<bool(const Open&)>& is_abandoned) {
  std::map<std::string, Open> dropped;
  const std::lock_guard lock(mutex_);
  for (auto next = open_.begin(); next != open_.end();) {
    const auto one = next++;
    const bool is_at_work = one->second.write.use_count() > 1;
    if (!is_at_work && is_abandoned(one->second)) dropped.insert(open_.extract(one));
  }
}

void DiskWrites::clear_abandoned(const std::string& path, Duration idle, Depth depth) {
  drop_if([&](const Open& open) {
    return since(open.used_at) >= idle && cluster::covers(path, open.path) &&
           (depth == Depth::kTree || open.path == path ||
            std::filesystem::path(open.path).parent_path() == path);
  });
  clear_temporaries(path, idle, depth);
}

}  // namespace headrace::node
