#include "frontend/nfs/drafts.h"

#include "base/process.h"
#include "base/settings.h"
#include "frontend/nfs/handle.h"

namespace headrace::nfs {
namespace {

constexpr size_t kMostHeld = 2048;
constexpr Duration kLongestIdle = std::chrono::seconds(1);
constexpr Duration kLongestUntold = std::chrono::minutes(10);
constexpr Duration kLongestEnding = std::chrono::seconds(20);

}  // namespace

Drafts::Drafts() : verifier_(key_of(random_id())), sweeper_([this] { return sweep(); }) {}

Drafts::~Drafts() {
  sweeper_.stop();
  const TimeLimit limit(kLongestEnding, "committing unstable writes");
  for (const auto& [key, held] : held_) {
    try {
      held.file->commit_for_all();
    } catch (const std::exception& error) {
      warn(fmt::format("NFS: clients must send some writes again: {}", error.what()));
    }
  }
}

void Drafts::notice_loss(Held& held) {
  const uint64_t failures = held.file->failures();
  if (std::exchange(held.failures, failures) == failures) return;
  held.has_lost = true;
  ++verifier_;
}

Drafts::Receipt Drafts::write(const gateway::Open& volume, volume::Id inode, uint64_t offset,
                              std::string_view bytes, bool is_durable, bool drops_privileges) {
  const std::shared_ptr<volume::File> file = volume->files().share(inode);
  std::unique_lock lock(mutex_);
  Held& held =
      held_.try_emplace({volume->description().id, inode}, Held{volume, file, file->failures()})
          .first->second;
  held.used_at = Clock::now();
  notice_loss(held);
  const uint64_t failures = held.failures;
  // From before the write, so that any loss of it gives a later COMMIT another.
  Receipt receipt{verifier_, is_durable || held_.size() > kMostHeld};
  lock.unlock();
  if (drops_privileges) file->drop_privileges();
  file->write(offset, bytes, failures);
  receipt.is_durable = receipt.is_durable || volume->pool()->room().is_overfull();
  if (receipt.is_durable) file->commit(false, failures);  // A gateway's commits are all durable.
  return receipt;
}

uint64_t Drafts::commit(const gateway::Open& volume, volume::Id inode) {
  std::unique_lock lock(mutex_);
  const auto found = held_.find({volume->description().id, inode});
  if (found == held_.end()) return verifier_;
  notice_loss(found->second);
  if (std::exchange(found->second.has_lost, false)) throw volume::Refusal(kTryLater, "lost writes");
  const Held held = found->second;
  lock.unlock();
  held.file->commit(false, held.failures);
  lock.lock();
  return verifier_;
}

Duration Drafts::sweep() {
  std::vector<Held> dropped;  // After the lock is given up.
  const std::lock_guard lock(mutex_);
  for (auto next = held_.begin(); next != held_.end();) {
    Held& held = next->second;
    // In this order, since a failure is counted before its draft is dropped.
    const bool is_done = held.file.use_count() == 1 && !held.file->has_waited({});
    notice_loss(held);
    if (is_done && since(held.used_at) > (held.has_lost ? kLongestUntold : kLongestIdle)) {
      dropped.push_back(std::move(held));
      next = held_.erase(next);
    } else {
      ++next;
    }
  }
  return std::chrono::milliseconds(500);
}

}  // namespace headrace::nfs
