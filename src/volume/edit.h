// The changes of one transaction, which many operations share. They are made in memory and written
// together, so that a batch costs few round trips.
//
// Locks are on ids and names, not on rows. Those that are declared are taken first and in one
// order. One that is found to be needed later is only tried: if it is taken, the transaction starts
// again with it declared. So no two wait for each other.
#pragma once

#include "volume/quotas.h"
#include "volume/rows.h"

namespace headrace::volume {

// What an operation knows beforehand that it will use.
struct Needs {
  std::vector<Id> shared;         // Directories whose entries change.
  std::vector<Id> taken;          // Inodes that change.
  std::vector<Name> free_names;   // Names that it expects to add.
  std::vector<Name> taken_names;  // Names that it may remove or replace.
};

// A lock is on the server of its id. All take them in the order of this.
struct LockKey {
  size_t server = 0;
  int64_t key = 0;

  auto operator<=>(const LockKey&) const = default;
};

struct EditLock {
  LockKey key;
  bool is_shared = false;
};

struct LockIsTaken : std::exception {
  explicit LockIsTaken(EditLock wanted) : lock(wanted) {}

  EditLock lock;
};

// An operation should refuse before it changes anything. If it refuses later, the batch is run
// again without it.
class Edit {
 public:
  // Of the rows of deltas, `session` chooses which are written.
  Edit(Scope& scope, Id session, QuotaBook& book);

  // These three are the session's.
  void lock(std::span<const Needs* const> needs, std::span<const EditLock> others);
  void fetch(std::span<const Needs* const> needs);
  void finish();

  Id session() const { return session_; }
  uint64_t changes() const { return changes_; }
  // The inodes that it has added, changed or touched.
  const std::set<Id>& changed() const { return changed_; }
  const Charges& charges() const { return charges_; }
  int64_t now_ns() const { return now_ns_; }
  // The database's.
  int64_t now_ms() const { return scope_.transaction().now_ms(); }

  // A directory that cannot change or go, though its entries may. It lacks its touches. An inode
  // that does not exist is refused with ESTALE, here and below.
  const Inode& share(Id id);
  // One that nobody else can change, nor a directory's entries.
  const Inode& take(Id id);
  Inode& change(Id id);
  bool exists(Id id);  // It takes it.
  Inode& add(Inode inode);
  // With their extents and attributes.
  void erase(const std::vector<Id>& ids);
  // No directory moves to another while this is held. The parent of one is then stable.
  void hold_tree();
  Id parent_of(Id directory);

  // Of a directory that is shared or taken. Another may add a name that `find` has not found; then
  // the transaction starts again.
  std::optional<Entry> find(const Name& name);
  std::optional<Entry> take_entry(const Name& name);
  // These two also update the directory's times and links.
  void put_entry(const Name& name, const Inode& inode);
  void remove_entry(const Name& name);
  bool is_empty(Id directory);

  // Of a file that it takes: those that overlap `range`, whole.
  Extents extents(Id inode, Interval range);
  // These two also update the counts of the inode, its quota and the object.
  void add_extent(Id inode, const Extent& extent);
  void remove_extent(Id inode, const Extent& extent);
  // It is queued for deletion unless extents come to use it.
  void add_object(Object object);

  // Refuses with EDQUOT. What moves `from` a quota is no news to those that hold both.
  void admit(Id quota, Usage more, std::string_view what, Id from = 0);
  void charge(const Inode& inode, Usage usage);
  void reload_quotas();

  // For other tables. What is in memory is written first, apart from deltas.
  Scope& reading();
  Scope& writing();

 private:
  enum class State : std::uint8_t { kClean, kChanged, kNew };
  struct HeldInode {
    Inode inode;
    State state = State::kClean;
    bool is_folded = false;  // It has its touches.
    bool has_touch_rows = false;
  };
  struct HeldEntry {
    std::optional<Entry> entry;
    bool is_stored = false;
    bool is_changed = false;
  };

  LockKey key_of(Id id) const;
  LockKey key_of(const Name& name) const;
  // True if it was not held so.
  bool acquire(EditLock lock);
  HeldInode& held(Id id);
  HeldEntry& held(const Name& name);
  void touch(Id directory, int64_t links);
  void count_extent(Id inode, const Extent& extent, int64_t sign);

  void flush();
  void flush_inodes(const RangeRows& rows);
  void flush_entries(const RangeRows& rows);
  void flush_extents(const RangeRows& rows);
  void flush_objects(const RangeRows& rows);
  void flush_deltas(const RangeRows& rows);

  Scope& scope_;
  Id session_;
  QuotaBook& book_;
  int64_t now_ns_;
  uint64_t changes_ = 0;
  uint64_t flushed_changes_ = 0;
  bool has_fresh_quotas_ = false;

  std::map<LockKey, bool> locks_;  // Whether each is shared.
  std::map<Id, HeldInode> inodes_;
  std::map<Name, HeldEntry> entries_;
  std::set<Id> changed_;
  std::set<std::pair<Id, uint64_t>> removed_extents_;
  std::map<std::pair<Id, uint64_t>, Extent> added_extents_;
  std::map<Id, Object> added_objects_;
  std::map<Id, int64_t> references_;
  std::map<Id, Touch> touches_;
  std::map<std::pair<size_t, Id>, Usage> usage_;  // By the inode's range, and by quota.
  Charges charges_;
};

}  // namespace headrace::volume
