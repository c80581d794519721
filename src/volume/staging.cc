#include "volume/staging.h"

#include "volume/contents.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestTidying = std::chrono::seconds(5);

}  // namespace

Staging::Staging(Volume& volume, Id near)
    : volume_(volume),
      near_(near),
      draft_(std::in_place, *volume.pool(), volume.enrolment(), near) {}

void Staging::append(std::string_view bytes) {
  while (!bytes.empty() && draft_) {
    const std::string_view some = bytes.substr(0, kObjectBytes - (size_ % kObjectBytes));
    draft_->write(size_, some);
    size_ += some.size();
    bytes.remove_prefix(some.size());
    if (draft_->is_large() && size_ % kObjectBytes == 0) stage();
  }
  if (!draft_) throw Refusal(EBADF, "a file that is finished");
}

void Staging::stage() {
  if (!upload_) {
    upload_ = begin_upload(volume_, near_);
    pin_ = volume_.session().pin(upload_->inode);
  }
  const Written written = draft_ ? draft_->finish(false) : Written();
  draft_.emplace(*volume_.pool(), volume_.enrolment(), near_);
  volume_.session().run({.taken = {upload_->inode}}, [&, upload = *upload_](Edit& edit) {
    add_to_upload(edit, upload, written);
  });
}

Needs Staging::finish() {
  if (draft_) written_ = draft_->finish();
  draft_.reset();
  return upload_ ? Needs{.taken = {upload_->inode}} : Needs();
}

Inode& Staging::place(Edit& edit, Id id, const Name& name, const Making& making) const {
  if (upload_) {
    add_to_upload(edit, *upload_, written_);
    return name_upload(edit, upload_->inode, name, making);
  }
  edit.admit(make(edit, id, name, making).quota, {static_cast<int64_t>(size_), 0}, name.text);
  return splice(edit, id, written_);
}

Inode& Staging::add_to(Edit& edit, Id file) const {
  const Inode& before = take_file(edit, file);
  const uint64_t end = before.size;
  if (upload_) {
    add_to_upload(edit, *upload_, written_);
    clone(edit, upload_->inode, {0, size_}, file, end);
    edit.erase({upload_->inode});
    return edit.change(file);
  }
  if (end > kLargestFileBytes - size_) throw Refusal(EFBIG, before.name);
  if (before.links > 0) edit.admit(before.quota, {static_cast<int64_t>(size_), 0}, before.name);
  Written moved = written_;
  for (Extent& extent : moved.extents) extent.at += end;
  return splice(edit, file, moved);
}

void Staging::commit(const std::function<void()>& run) {
  try {
    run();
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() == EIO) written_ = {};  // It may have been committed.
    throw;
  } catch (...) {
    written_ = {};
    throw;
  }
  written_ = {};
  upload_.reset();
}

void Staging::abandon() {
  try {
    const Interruptible whatever_the_caller_was_told([] {});
    const TimeLimit limit(kLongestTidying, "dropping a file");
    if (draft_) written_ = draft_->give_up();
    draft_.reset();
    if (!written_.objects.empty()) {
      const Written written = std::exchange(written_, {});
      volume_.session().run({}, [&](Edit& edit) { add_objects(edit, written); });
    }
    if (const auto upload = std::exchange(upload_, std::nullopt)) abort_upload(volume_, *upload);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the header.
  }
}

}  // namespace headrace::volume
