#include "volume/file.h"

#include <algorithm>

#include "base/settings.h"
#include "volume/compaction.h"
#include "volume/contents.h"

namespace headrace::volume {
namespace {

// So few are read with the inode.
constexpr uint64_t kFewExtents = 64;
constexpr size_t kLeastSeams = 384;
// A file that keeps changing would fill the caches with versions.
constexpr Duration kSettled = std::chrono::seconds(2);

}  // namespace

File::File(Volume& volume, Id id) : volume_(volume), id_(id), pin_(volume.session().pin(id)) {}

File::~File() { drop_draft(); }

void File::know(const Inode& inode) {
  if (inode.version != inode_.version) {
    extents_.reset();
    front_.reset();
  }
  inode_ = inode;
  version_ = inode.version;
}

void File::set(Contents contents) {
  know(contents.inode);
  extents_ = std::move(contents.extents);
}

void File::adopt(const Inode& empty) {
  const std::lock_guard lock(mutex_);
  if (inode_.id != 0) return;
  set({empty});
  is_stale_ = false;
}

void File::load() {
  is_stale_ = false;
  try {
    volume_.tables().read([&](Scope& scope) {
      const std::optional<Inode> inode = read_inode(scope, id_);
      if (!inode) throw Refusal(ESTALE, fmt::format("inode {}", id_));
      know(*inode);
      if (!extents_ && inode->extents <= kFewExtents) extents_ = checked_extents(scope, *inode);
    });
  } catch (const Error& error) {
    // Damage is for reads to meet, so that the file can still be replaced.
    if (error.code() == Code::kCorrupt && inode_.id != 0) return;
    is_stale_ = true;
    throw;
  }
}

Inode File::refresh() {
  const std::lock_guard lock(mutex_);
  load();
  Inode seen = inode_;
  overlay(seen);
  return seen;
}

ExtentMap& File::extents() {
  if (is_stale_) load();
  if (extents_) return *extents_;
  Contents contents = volume_.tables().get([&](Scope& scope) { return read_contents(scope, id_); });
  know(contents.inode);
  return extents_.emplace(std::move(contents.extents));
}

uint64_t File::size() const { return std::max(inode_.size, draft_ ? draft_->extents().end() : 0); }

std::shared_ptr<Reader> File::front() {
  if (draft_ || inode_.size <= kLargestInlineBytes || !volume_.options().front) return nullptr;
  if (!front_ && (committed_at_ == Clock::time_point() || since(committed_at_) > kSettled)) {
    front_ = volume_.options().front(
        inode_, make_snapshot(volume_.pool(), {inode_, extents()}, inode_.name));
  }
  return front_;
}

size_t File::read(uint64_t offset, std::span<char> out) {
  std::optional<Extents> tried;
  for (std::unique_lock lock(mutex_);;) {
    const ExtentMap& map = extents();
    const uint64_t count = std::min(out.size(), size() - std::min(size(), offset));
    if (count == 0) return 0;
    const Extents parts = map.within({offset, offset + count});
    try {
      read_layers(lock, offset, out.first(count));
      return count;
    } catch (const Error& error) {
      if (error.code() != Code::kChanged) throw;
      if (std::exchange(tried, parts) == parts) throw_lost(error);
    }
    if (!lock) lock.lock();
    extents_.reset();
    front_.reset();
  }
}

// It lets go of the lock if it can.
void File::read_layers(std::unique_lock<std::mutex>& lock, uint64_t offset, std::span<char> out) {
  const Interval range{offset, offset + out.size()};
  ExtentMap committed(extents_ ? extents_->within(range) : Extents());
  if (const std::shared_ptr<Reader> reader = front()) {
    lock.unlock();
    try {
      reader->read(offset, out);
    } catch (const Error& error) {
      // The damage may lie in what was read ahead with it.
      if (error.code() != Code::kCorrupt) throw;
      volume_.pool()->read(committed.all(), offset, out);
    }
    return;
  }
  const Extents pending = draft_ ? draft_->extents().within(range) : Extents();
  for (const Extent& part : pending) committed.erase({part.at, part.end()});
  if (pending.empty()) lock.unlock();
  volume_.pool()->read(committed.all(), offset, out);
  if (pending.empty() || !draft_) return;
  for (const Extent& part : pending) draft_->read(part, out.subspan(part.at - offset, part.length));
}

uint64_t File::seek(uint64_t offset, bool wants_data) {
  const std::lock_guard lock(mutex_);
  if (draft_) commit_draft(false);
  const ExtentMap& map = extents();
  const uint64_t found = wants_data ? map.next_data(offset) : map.next_hole(offset);
  if (offset >= inode_.size || found == kNever) throw Refusal(ENXIO, inode_.name);
  return found;
}

void File::check(uint64_t failures) const {
  if (failures != failures_) std::rethrow_exception(failure_);
}

// Without reading the extents, any write inside a sparse file is taken to fill a hole.
void File::reserve(Interval range) {
  if (inode_.links == 0) return;
  uint64_t fresh = range.size();
  if (draft_ && range.begin < draft_->extents().end()) {
    for (const Extent& part : draft_->extents().within(range)) fresh -= part.length;
  }
  const uint64_t beyond = range.end - std::clamp(inode_.size, range.begin, range.end);
  const uint64_t bytes = std::min(fresh, beyond + (inode_.size - inode_.stored_bytes));
  if (bytes == 0) return;
  if (reserved_bytes_ == 0) reserved_in_ = inode_.quota;
  QuotaBook& book = volume_.session().quotas();
  if (!book.reserve(reserved_in_, static_cast<int64_t>(bytes))) {
    if (draft_) commit_draft(false);
    volume_.session().run({.taken = {id_}}, [&](Edit& edit) {
      reserved_in_ = edit.take(id_).quota;
      edit.reload_quotas();
    });
    inode_.quota = reserved_in_;
    if (book.knows(reserved_in_) && !book.reserve(reserved_in_, static_cast<int64_t>(bytes)))
      throw Refusal(EDQUOT, inode_.name);
    if (!book.knows(reserved_in_)) return;
  }
  reserved_bytes_ += bytes;
}

uint64_t File::write(std::optional<uint64_t> at, std::string_view bytes, uint64_t failures) {
  const std::lock_guard lock(mutex_);
  check(failures);
  if (is_stale_) load();
  const uint64_t offset = at.value_or(size());
  if (bytes.empty()) return offset;
  if (offset > kLargestFileBytes - bytes.size()) throw Refusal(EFBIG, inode_.name);
  reserve({offset, offset + bytes.size()});
  if (!draft_) draft_.emplace(*volume_.pool(), volume_.enrolment(), id_);
  try {
    draft_->write(offset, bytes);
  } catch (...) {
    fail();
    throw;
  }
  {
    const std::lock_guard pending(pending_mutex_);
    pending_ = {draft_->extents().end(), reserved_bytes_, Time::now(),
                pending_ ? pending_->since : Clock::now()};
  }
  if (draft_->is_large()) commit_draft(false);
  return offset;
}

void File::commit(bool is_durable, uint64_t failures) {
  const std::lock_guard lock(mutex_);
  check(failures);
  if (draft_) {
    commit_draft(is_durable);
  } else if (is_durable) {
    try {
      volume_.session().run_on_file(id_, [](Edit&) {}, true);
    } catch (...) {
      fail();
      throw;
    }
  }
}

void File::commit_for_all() {
  const std::lock_guard lock(mutex_);
  if (draft_) commit_draft(false);
}

void File::commit_draft(bool is_durable) {
  Written written;
  Inode after;
  uint64_t version_before = 0;
  try {
    if (draft_) written = draft_->finish();
    const Time modified = pending_ ? pending_->modified : Time::now();
    const bool drops_privileges = drops_privileges_.exchange(false);
    const auto operation = [&](Edit& edit) {
      version_before = take_file(edit, id_).version;
      volume_.locks().check_held(edit, id_);
      Inode& file = splice(edit, id_, written);
      file.modified = modified;
      if (drops_privileges) file.mode &= ~(S_ISUID | ((file.mode & S_IXGRP) != 0 ? S_ISGID : 0));
      after = file;
    };
    volume_.session().run_on_file(id_, operation, is_durable);
  } catch (...) {
    fail();
    throw;
  }
  std::optional<ExtentMap> known =
      version_before == inode_.version ? std::exchange(extents_, std::nullopt) : std::nullopt;
  know(after);
  for (const Extent& extent : written.extents)
    added_inline_bytes_ += extent.object == 0 ? extent.length : 0;
  if (added_inline_bytes_ > kObjectBytes) {
    added_inline_bytes_ = 0;
  } else if (known) {
    for (const Extent& extent : written.extents) known->put(extent);
    extents_ = std::move(known);
  }
  committed_at_ = Clock::now();
  volume_.files().note_commit(id_, written.extents);
  drop_draft();
  if (is_crowded(inode_) && inode_.extents > settled_extents_ + kLeastSeams) compact();
}

// The writer waits for it, which is what bounds the metadata.
void File::compact() {
  try {
    extents_.reset();
    Mover mover(volume_);
    const std::vector<Move> moves = crowded_parts(id_, extents(), kLeastSeams);
    Inode then = inode_;
    for (auto move = moves.begin(); move != moves.end() && is_crowded(then); ++move) {
      mover.add(*move);
      then.extents -= std::min(then.extents, move->extents.size());
    }
    mover.finish();
    extents_.reset();
    load();
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    warn(fmt::format("cannot compact inode {}: {}", id_, error.what()));
  }
  settled_extents_ = inode_.extents;
}

void File::drop_draft() {
  draft_.reset();
  if (reserved_bytes_ > 0) {
    volume_.session().quotas().release(reserved_in_,
                                       static_cast<int64_t>(std::exchange(reserved_bytes_, 0)));
  }
  const std::lock_guard lock(pending_mutex_);
  pending_.reset();
}

void File::fail() {
  failure_ = std::current_exception();
  ++failures_;
  is_stale_ = true;
  drop_draft();
}

void File::overlay(Inode& inode) {
  if (inode.version != version_) is_stale_ = true;
  const std::lock_guard lock(pending_mutex_);
  if (!pending_) return;
  inode.size = std::max(inode.size, pending_->end);
  inode.stored_bytes = std::min(inode.size, inode.stored_bytes + pending_->growth);
  inode.modified = pending_->modified;
  inode.changed_ns = std::max(
      inode.changed_ns, (inode.modified.seconds * 1'000'000'000) + inode.modified.nanoseconds);
}

bool File::has_waited(Duration age) const {
  const std::lock_guard lock(pending_mutex_);
  return pending_ && since(pending_->since) >= age;
}

Inode edit_file(Volume& volume, Id id, const Operation& operation, Id source) {
  Needs needs{.taken = {id}};
  if (source != 0) needs.taken.push_back(source);
  for (const Id taken : needs.taken) {
    if (const auto file = volume.files().find(taken)) file->commit_for_all();
  }
  const uint64_t mark = volume.files().mark();
  Inode after;
  volume.session().run(std::move(needs), [&](Edit& edit) {
    volume.locks().check_held(edit, id);
    operation(edit);
    after = edit.take(id);
  });
  return volume.files().with_pending(std::move(after), mark);
}

}  // namespace headrace::volume
