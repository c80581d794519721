#include "volume/attach_sweep.h"

#include <algorithm>

namespace headrace::volume {
namespace {

constexpr size_t kPage = 2048;
constexpr size_t kRemovalsAtOnce = 32;

enum class Standing : std::uint8_t { kInPlace, kMoved, kPurged };

// Whether the directories from the row's up to the root are where the attachment has put them.
Standing standing_of(Scope& scope, const AttachPass& pass, const AttachedRow& row) {
  Ancestry ancestry(scope);
  const Inode* directory = ancestry.find(row.name.directory);
  if (directory == nullptr) return Standing::kPurged;
  for (size_t depth = row.depth; depth > 0; --depth) {
    if (directory == nullptr || directory->removed_ms != 0) return Standing::kMoved;
    const auto own = pass.read(scope, depth - 1, directory->parent, {directory->name});
    if (own.empty() || own.begin()->second.inode != directory->id) return Standing::kMoved;
    directory = ancestry.find(directory->parent);
  }
  return Standing::kInPlace;
}

// The rows in a directory that users have moved stay, since they may move it back.
std::vector<AttachedRow> finished_with(Scope& scope, const AttachPass& pass,
                                       const std::vector<AttachedRow>& page) {
  std::map<Id, Standing> standings;
  std::vector<AttachedRow> rows;
  for (const AttachedRow& row : page) {
    if (row.pass == pass.number()) continue;
    const auto [known, is_new] = standings.try_emplace(row.name.directory);
    if (is_new) known->second = standing_of(scope, pass, row);
    if (known->second != Standing::kMoved) rows.push_back(row);
  }
  return rows;
}

// Returns whether it was a file, and has gone.
bool take_away(Edit& edit, const AttachedRow& row) {
  if (row.kind == AttachedRow::Kind::kUsersDirectory || !is_untouched(edit, row)) return false;
  const bool is_directory = row.kind == AttachedRow::Kind::kDirectory;
  if (!is_directory || edit.is_empty(row.inode)) remove(edit, row.name, is_directory);
  return !is_directory;
}

void remove_some(Volume& volume, const AttachPass& pass, std::span<const AttachedRow> rows,
                 Attached& done) {
  Needs needs{.shared = {pass.root()}};
  for (const AttachedRow& row : rows) {
    needs.shared.push_back(row.name.directory);
    needs.taken.push_back(row.inode);
    needs.taken_names.push_back(row.name);
  }
  uint64_t removed = 0;
  volume.session().run(std::move(needs), [&](Edit& edit) {
    pass.check_latest(edit);
    removed = std::ranges::count_if(rows, [&](const auto& row) { return take_away(edit, row); });
    for (const AttachedRow& row : rows) pass.erase(edit, row);
  });
  done.removed += removed;
}

}  // namespace

void sweep(Volume& volume, const AttachPass& pass, Attached& done) {
  for (AttachedRow last{.depth = kLongestPath};;) {
    check_interrupt();
    std::vector<AttachedRow> page;
    const std::vector<AttachedRow> rows = volume.tables().get([&](Scope& scope) {
      page = pass.read_before(scope, last, kPage);
      return finished_with(scope, pass, page);
    });
    for (size_t at = 0; at < rows.size(); at += kRemovalsAtOnce) {
      remove_some(volume, pass,
                  std::span(rows).subspan(at, std::min(kRemovalsAtOnce, rows.size() - at)), done);
    }
    if (page.size() < kPage) return;
    last = page.back();
  }
}

}  // namespace headrace::volume
