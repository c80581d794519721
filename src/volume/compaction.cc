#include "volume/compaction.h"

#include <algorithm>

#include "volume/contents.h"
#include "volume/versions.h"

namespace headrace::volume {
namespace {

// A file that was just removed, by a clock that is a little ahead, is no upload.
constexpr int64_t kLeastUploadMs = 60'000;

// For each 16 MiB. Fewer would mean rewriting them more often under random writes.
constexpr uint64_t kMostExtents = 512;
// An extent so long costs little metadata, and much to move.
constexpr uint64_t kLongBytes = kMiB;

bool is_filling(const Inode& inode, int64_t now_ms) {
  return inode.removed_ms > now_ms + kLeastUploadMs && !is_kept(inode);
}

// False if garbage collection has taken one, in the moment before it had a user.
bool hold_objects(Edit& edit, const Extents& extents) {
  return std::ranges::all_of(extents, [&](const Extent& extent) {
    return edit.reading()
               .at(extent.object)
               .execute("UPDATE @objects SET live = live WHERE id = $1", {extent.object}) == 1;
  });
}

}  // namespace

void Mover::add(const Move& move) {
  Extents run;
  for (const Extent& extent : move.extents) {
    if (!run.empty() && (run.back().end() != extent.at || extent.end() - run[0].at > kObjectBytes))
      add_run(move.inode, std::exchange(run, {}));
    run.push_back(extent);
  }
  if (!run.empty()) add_run(move.inode, std::move(run));
}

void Mover::add(std::span<const Use> uses) {
  while (!uses.empty()) {
    Extent shared = uses[0].extent;
    size_t count = 1;
    for (; count < uses.size() && uses[count].extent.start < shared.start + shared.length;
         ++count) {
      const Extent& next = uses[count].extent;
      shared.length = std::max(shared.length, next.start + next.length - shared.start);
    }
    if (const auto start = copy(uses[0].inode, {shared})) {
      for (const auto& [inode, extent] : uses.first(count))
        runs_.push_back({inode, {extent}, *start + (extent.start - shared.start)});
    }
    uses = uses.subspan(count);
  }
}

void Mover::add_run(Id inode, Extents extents) {
  if (const auto start = copy(inode, extents)) runs_.push_back({inode, std::move(extents), *start});
}

std::optional<uint64_t> Mover::copy(Id near, const Extents& extents) {
  const uint64_t size = extents.back().end() - extents[0].at;
  const Buffer bytes = volume_.pool()->acquire(size);
  try {
    if (volume_.pool()->is_any_archived(extents)) return std::nullopt;
    volume_.pool()->read(extents, extents[0].at, {bytes.get(), size});
  } catch (const Error& error) {
    if (error.code() == Code::kChanged) return std::nullopt;
    throw;
  }
  if (draft_ && draft_->extents().end() + size > kObjectBytes) commit();
  if (!draft_) draft_.emplace(*volume_.pool(), volume_.enrolment(), near, Bytes::kMoved);
  const uint64_t start = draft_->extents().end();
  draft_->write(start, {bytes.get(), size});
  return start;
}

void Mover::commit() {
  if (!draft_) return;
  const Written written = draft_->finish(false);
  draft_.reset();
  const std::vector<Run> runs = std::exchange(runs_, {});
  volume_.session().run({}, [&](Edit& edit) { add_objects(edit, written); });
  const ExtentMap places(written.extents);
  std::vector<uint64_t> moved(runs.size());
  std::vector<Job> jobs;
  jobs.reserve(runs.size());
  for (const Run& run : runs) {
    jobs.push_back({{.taken = {run.inode}}, [&, &bytes = moved[jobs.size()]](Edit& edit) {
                      const Interval range{run.extents[0].at, run.extents.back().end()};
                      Extents fresh = places.within({run.start, run.start + range.size()});
                      for (Extent& extent : fresh) extent.at = extent.at - run.start + range.begin;
                      bytes = 0;
                      // The parts of an upload change hands with no lock of their own.
                      if (!edit.exists(run.inode) ||
                          is_filling(edit.take(run.inode), edit.now_ms()) ||
                          ExtentMap(edit.extents(run.inode, range)).within(range) != run.extents ||
                          !hold_objects(edit, fresh)) {
                        return;
                      }
                      replace_extents(edit, run.inode, fresh);
                      bytes = range.size();
                    }});
  }
  // Others' operations get their turns in between.
  constexpr size_t kAtOnce = 64;
  for (size_t at = 0; at < jobs.size(); at += kAtOnce)
    volume_.session().run_all(std::span(jobs).subspan(at, std::min(kAtOnce, jobs.size() - at)));
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (jobs[index].failure) std::rethrow_exception(jobs[index].failure);
    moved_bytes_ += moved[index];
  }
}

uint64_t Mover::finish() {
  commit();
  return moved_bytes_;
}

bool is_crowded(const Inode& file) {
  return file.extents > kMostExtents * divide_up(file.stored_bytes, kObjectBytes);
}

std::vector<Move> crowded_parts(Id inode, const ExtentMap& extents, size_t least_seams) {
  std::multimap<size_t, Move, std::greater<>> by_seams;
  for (uint64_t at = extents.next_data(0); at != kNever; at = extents.next_data(at)) {
    const uint64_t begin = at / kObjectBytes * kObjectBytes;
    at = begin + kObjectBytes;
    const Extents all = extents.within({begin, at});
    const auto is_seam = [&](size_t after) {
      return after > 0 && after < all.size() && all[after - 1].end() == all[after].at &&
             all[after - 1].length < kLongBytes && all[after].length < kLongBytes;
    };
    Move move{inode};
    size_t seams = 0;
    for (size_t index = 0; index < all.size(); ++index) {
      seams += is_seam(index) ? 1 : 0;
      if (is_seam(index) || is_seam(index + 1)) move.extents.push_back(all[index]);
    }
    if (seams >= std::max<size_t>(least_seams, 1)) by_seams.emplace(seams, std::move(move));
  }
  std::vector<Move> moves;
  for (auto& [seams, move] : by_seams) moves.push_back(std::move(move));
  return moves;
}

uint64_t pack_rows(Volume& volume, const std::set<Id>& inodes) {
  Mover mover(volume);
  for (const Id inode : inodes) {
    Move move{inode, volume.tables().get([&](Scope& scope) { return read_extents(scope, inode); })};
    std::erase_if(move.extents, [](const Extent& extent) {
      return extent.object != 0 || extent.length <= kTinyBytes;
    });
    mover.add(move);
  }
  return mover.finish();
}

}  // namespace headrace::volume
