#include "checkpoint/retention.h"

#include <algorithm>
#include <ranges>

#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

std::string name_of(const ObjectInfo& entry) { return entry.key.substr(entry.key.rfind('/') + 1); }

bool is_ours(std::string_view name) {
  if (name.ends_with(kSumsSuffix)) name.remove_suffix(kSumsSuffix.size());
  const size_t dash = name.find('-');
  if (dash == std::string_view::npos || !is_group(name.substr(0, dash))) return false;
  const std::string_view rest = name.substr(dash);
  return number_in(rest, "-", ".safetensors") || number_in(name, "rank-", ".json") ||
         number_in(name, "rank-", ".receipt");
}

// What a user has put there stays, and so does the folder then.
void remove_our_files(const Place& folder) {
  folder.store->clear_abandoned(folder.key, Duration::zero());
  const std::vector<ObjectInfo> entries = folder.store->list(folder.key);
  std::vector<std::string> keys;
  for (const ObjectInfo& entry : entries) {
    if (!entry.is_folder && is_ours(name_of(entry))) keys.push_back(entry.key);
  }
  folder.store->remove_many(keys);
  // A rank that is late may be writing there.
  if (keys.size() == entries.size()) try_briefly([&] { folder.remove(); });
}

bool is_idle(const Place& folder, int64_t store_now_ms, Duration idle) {
  std::vector<ObjectInfo> entries = folder.store->list(folder.key);
  if (const auto itself = folder.stat()) entries.push_back(*itself);
  return std::ranges::all_of(entries, [&](const ObjectInfo& entry) {
    return std::chrono::milliseconds(store_now_ms - entry.modified_ms) > idle;
  });
}

}  // namespace

std::vector<Commit> unwanted(std::span<const Commit> commits, const Retention& retention) {
  const bool keeps_all = retention.keep_last == 0 && retention.keep_every == 0;
  std::vector<Commit> result;
  uint64_t later = 0;
  for (const Commit& commit : std::views::reverse(commits)) {
    if (commit.damage) continue;
    const bool is_kept = !commit.is_superseded &&
                         (later++ < std::max<uint64_t>(retention.keep_last, 1) || keeps_all ||
                          (retention.keep_every > 0 && commit.step % retention.keep_every == 0));
    if (!is_kept) result.push_back(commit);
  }
  return result;
}

void Sweeper::remove_receipts(const std::string& name) {
  remove_our_files(place_ / kWorkName / name);
}

void Sweeper::remove_folder(const std::string& name) {
  (place_ / name / kManifestName)
      .remove();  // First, so that the rest cannot pass for a checkpoint.
  remove_our_files(place_ / name);
}

void Sweeper::retire(const Retention& retention, std::string_view good) {
  const std::vector<Commit> commits = commits_.list();
  std::vector<Commit> leaving = unwanted(commits, retention);
  std::erase_if(leaving, [&](const Commit& commit) { return commit.folder == good; });
  if (leaving.empty()) return;
  const auto is_held = [](const Holds& holds, const std::string& folder) {
    return holds.has_live(folder, Use::kPin) || holds.has_live(folder, Use::kRead) ||
           holds.has_live(folder, Use::kWrite);
  };
  const Holds before(place_);
  for (const Commit& commit : leaving) {
    if (is_held(before, commit.folder)) continue;
    Lease removing(place_, commit.folder, Use::kRemove, lease_);
    if (is_held(Holds(place_), commit.folder)) continue;
    try {
      commits_.record_of(commit.number).remove();
      // Two records name one folder if a host finished a save that another had just committed.
      const bool is_named_again = std::ranges::any_of(commits, [&](const Commit& other) {
        return other.folder == commit.folder && other.number > commit.number;
      });
      if (!is_named_again) remove_folder(commit.folder);
    } catch (...) {
      removing.leave_behind();
      throw;
    }
  }
}

bool Sweeper::is_abandoned(const std::string& name, const Holds& holds, Duration idle) const {
  bool was_left = false;
  for (const Hold& hold : holds.all()) {
    if (hold.folder != name) continue;
    if (hold.is_live(holds.now_ms())) return false;
    was_left = was_left || hold.use == Use::kWrite || hold.use == Use::kRemove;
  }
  if (was_left) return true;
  // A whole checkpoint that nobody was writing or removing has been put here by hand.
  return !(place_ / name / kManifestName).stat() && is_idle(place_ / name, holds.now_ms(), idle) &&
         is_idle(place_ / kWorkName / name, holds.now_ms(), idle);
}

// A writer's or remover's stays for as long as it marks files that are yet to be cleared.
void Sweeper::remove_spent(const Holds& holds, const std::set<std::string>& settled,
                           const std::set<std::string>& over) const {
  for (const Hold& hold : holds.all()) {
    const bool is_spent =
        !hold.is_live(holds.now_ms()) || (hold.use == Use::kWrite && over.contains(hold.folder));
    if (is_spent && (hold.use == Use::kRead || settled.contains(hold.folder)))
      place_.store->remove(hold.key);
  }
}

void Sweeper::remove_outcome_if_spent(const ObjectInfo& outcome, const Holds& holds,
                                      const std::set<std::string>& over) const {
  const std::string name = name_of(outcome);
  const std::string folder = name.substr(0, name.size() - kOutcomeSuffix.size());
  const bool is_old = std::chrono::milliseconds(holds.now_ms() - outcome.modified_ms) > lease_;
  if (over.contains(folder) || (is_old && !holds.has_live(folder, Use::kWrite)))
    place_.store->remove(outcome.key);
}

void Sweeper::clear_abandoned(std::string_view run, const std::set<std::string>& over,
                              Duration queue_time) {
  std::set<std::string> names;
  std::set<std::string> with_receipts;
  for (const ObjectInfo& entry : place_.store->list(place_.key)) names.insert(name_of(entry));
  const std::vector<ObjectInfo> work = place_.store->list((place_ / kWorkName).key);
  // In this order: a save takes its hold first, and drops it only after its record is made.
  const Holds holds(place_);
  std::set<std::string> committed;
  bool has_damage = false;
  for (const Commit& commit : commits_.list()) {
    committed.insert(commit.folder);
    has_damage = has_damage || commit.damage.has_value();
  }

  for (const Hold& hold : holds.all()) names.insert(hold.folder);
  for (const ObjectInfo& entry : work) {
    const std::string name = name_of(entry);
    if (entry.is_folder) {
      names.insert(*with_receipts.insert(name).first);
    } else if (name.ends_with(kOutcomeSuffix)) {
      remove_outcome_if_spent(entry, holds, over);
    }
  }
  std::set<std::string> settled = committed;
  for (const std::string& name : names) {
    const auto attempt = Attempt::named(name);
    if (!attempt) continue;
    const Duration idle = attempt->run == run ? lease_ + queue_time : lease_;
    if (committed.contains(name)) {
      if (with_receipts.contains(name) && !holds.has_live(name, Use::kWrite)) remove_receipts(name);
    } else if (has_damage && (place_ / name / kManifestName).stat()) {
      continue;  // The record that cannot be read may be this one's.
    } else if (over.contains(name) || is_abandoned(name, holds, idle)) {
      remove_folder(name);
      remove_receipts(name);
      settled.insert(name);
    }
  }
  remove_spent(holds, settled, over);
}

}  // namespace headrace::checkpoint
