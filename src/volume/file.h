// An open file. Writes gather in a draft, which this process reads at once and others after a
// commit. docs/semantics.md has the promises.
#pragma once

#include "volume/draft.h"
#include "volume/snapshot.h"
#include "volume/volume.h"

namespace headrace::volume {

// Shared by all of a process's handles. Thread-safe.
//
// If a commit fails, what was pending is dropped. Every handle that was open then fails from there
// on, so that no writer goes on past a gap: each passes the count of `failures` at its opening.
class File {
 public:
  File(Volume& volume, Id id);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  Id id() const { return id_; }
  uint64_t failures() const { return failures_; }

  // Looks at the catalog, and returns the inode with what is pending. Refuses with ESTALE if it has
  // gone.
  Inode refresh();
  // For one that this process has just made.
  void adopt(const Inode& empty);

  // Less than was asked only at the end.
  size_t read(uint64_t offset, std::span<char> out);
  // For SEEK_DATA and SEEK_HOLE. Refuses with ENXIO.
  uint64_t seek(uint64_t offset, bool wants_data);

  // Refuses with EDQUOT or EFBIG, and then has lost nothing.
  // With no offset it appends, at the end that this process knows. Returns where it wrote.
  uint64_t write(std::optional<uint64_t> at, std::string_view bytes, uint64_t failures);
  void commit(bool is_durable, uint64_t failures);
  void commit_for_all();
  // The next commit also clears the set-id bits.
  void drop_privileges() { drops_privileges_ = true; }

  // Adds what is pending to an inode that has just been read, and notes whether that is newer.
  void overlay(Inode& inode);
  bool has_waited(Duration age) const;

 private:
  struct Pending {
    uint64_t end = 0;
    uint64_t growth = 0;
    Time modified;
    Clock::time_point since;
  };

  void check(uint64_t failures) const;
  void load();
  void set(Contents contents);
  void know(const Inode& inode);
  ExtentMap& extents();
  uint64_t size() const;
  std::shared_ptr<Reader> front();
  void read_layers(std::unique_lock<std::mutex>& lock, uint64_t offset, std::span<char> out);
  void reserve(Interval range);
  void commit_draft(bool is_durable);
  void drop_draft();
  void fail();
  void compact();

  Volume& volume_;
  Id id_;
  std::shared_ptr<void> pin_;
  std::atomic<uint64_t> failures_{0};
  std::atomic<uint64_t> version_{0};  // Of `inode_`.
  std::atomic<bool> is_stale_{true};
  std::atomic<bool> drops_privileges_{false};

  std::mutex mutex_;
  Inode inode_;
  std::optional<ExtentMap> extents_;
  uint64_t added_inline_bytes_ = 0;  // To `extents_`, which would keep them after their packing.
  std::shared_ptr<Reader> front_;
  std::optional<Draft> draft_;
  Id reserved_in_ = 0;
  uint64_t reserved_bytes_ = 0;
  uint64_t settled_extents_ = 0;  // So many could not be made fewer.
  Clock::time_point committed_at_;
  std::exception_ptr failure_;

  mutable std::mutex pending_mutex_;  // It is never held for long.
  std::optional<Pending> pending_;
};

// For a change to a file's contents other than a write. What this process has pending is committed
// first, in that file and in a `source`, and its readers see the result.
Inode edit_file(Volume& volume, Id id, const Operation& operation, Id source = 0);

}  // namespace headrace::volume
