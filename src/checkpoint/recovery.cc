#include "checkpoint/recovery.h"

#include "base/settings.h"

namespace headrace::checkpoint {
namespace {

void give_up(const Attempt& attempt, std::string_view why) {
  warn(fmt::format("an unfinished save of step {} is dropped: {}", attempt.step, why));
}

}  // namespace

Recovery::Recovery(const Place& place, const Place& local, const CommitOptions& options)
    : place_(place),
      lease_(options.lease),
      committer_(place, options),
      spools_(Spool::claim_orphans(spools_of(local, place))) {}

void Recovery::drain() {
  if (spools_.empty()) return;
  const std::vector<Commit> commits = committer_.commits();
  for (const Spool& spool : spools_) {
    try {
      const Receipt head = decode_receipt(spool.receipt(), spool.folder().key);
      if (std::ranges::any_of(commits, [&](const Commit& commit) {
            // A commit's time is by rank 0's clock.
            return commit.folder == head.id || (head.rank == 0 && commit.saved_ms > head.saved_ms);
          })) {
        continue;
      }
      leases_.try_emplace(head.id, place_, head.id, Use::kWrite, lease_);
      spool.drain(place_, true);
      committer_.leave_receipt(spool.attempt(), spool.receipt());
      if (head.rank == 0) led_[{head.saved_ms, head.id}] = {spool.attempt(), head.world_size};
    } catch (const Error& error) {
      const bool is_local = std::string_view(error.what()).starts_with(spool.folder().key);
      if (!is_local || (error.code() != Code::kCorrupt && error.code() != Code::kNotFound)) throw;
      give_up(spool.attempt(), error.what());
    }
  }
}

std::vector<uint64_t> Recovery::commit() {
  std::vector<uint64_t> steps;
  for (const auto& [order, save] : std::exchange(led_, {})) {
    const std::string flaw = committer_.commit_if_whole(save.first, save.second);
    if (flaw.empty()) {
      steps.push_back(save.first.step);
    } else {
      give_up(save.first, flaw);
    }
  }
  return steps;
}

void Recovery::discard() {
  leases_.clear();
  for (const Spool& spool : std::exchange(spools_, {})) spool.remove();
}

}  // namespace headrace::checkpoint
