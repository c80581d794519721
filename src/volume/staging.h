// The bytes of a new file, from first to last. One commit names it, however large it is.
#pragma once

#include "volume/upload.h"

namespace headrace::volume {

// Belongs to one thread at a time. After a failure it can only be abandoned.
class Staging {
 public:
  // Its rows are in the range of `near`. The volume must outlive it.
  Staging(Volume& volume, Id near);

  uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  // The next bytes may be long in coming.
  void pause() {
    if (draft_) draft_->pause();
  }

  // Waits until all is durable in the pool. Returns what the operation that places it needs.
  Needs finish();

  // As part of that operation: makes the file, at a name that is free, and admits it to its quota.
  // A large one has an id of its own already.
  Inode& place(Edit& edit, Id id, const Name& name, const Making& making) const;
  // Or puts its bytes at the end of a file. The quota of one that has a name admits them.
  Inode& add_to(Edit& edit, Id file) const;

  // Runs that operation, and notes whether it has committed.
  void commit(const std::function<void()>& run);

  // Unless it has been committed, queues what it has uploaded for deletion. It takes a few seconds
  // at most and does not throw: what it leaves is garbage collection's once the session has ended.
  void abandon();

 private:
  void stage();

  Volume& volume_;
  Id near_;
  std::optional<Draft> draft_;
  Written written_;
  std::optional<Upload> upload_;  // It holds what one commit would not take.
  std::shared_ptr<void> pin_;
  uint64_t size_ = 0;
};

}  // namespace headrace::volume
