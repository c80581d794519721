#include "checkpoint/catalog.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

constexpr size_t kMostStepsNamed = 8;

Error no_such(const Place& place, std::optional<uint64_t> step, std::span<const Listed> all) {
  if (all.empty() || !step) return {Code::kNotFound, "{}: has no checkpoint", place.key};
  std::vector<uint64_t> steps;
  for (const Listed& listed : all.last(std::min(all.size(), kMostStepsNamed))) {
    if (!listed.commit.is_superseded) steps.push_back(listed.commit.step);
  }
  return Error(Code::kNotFound, "{}: has no checkpoint of step {}", place.key, *step)
      .with_hint(fmt::format("its latest steps are {}", fmt::join(steps, ", ")));
}

Listed describe_folder(const Place& folder) {
  const Place file = folder / kManifestName;
  return {commit_of(decode_manifest(file.read(kLargestManifestBytes), file.key)), folder};
}

// Folders that were copied here without their records. One that a job is writing has a hold.
std::vector<Listed> list_uncommitted(const Place& place) {
  std::vector<Place> folders;
  for (const ObjectInfo& entry : place.store->list(place.key)) {
    const Place folder{place.store, entry.key};
    if (Attempt::named(folder.name()) && (folder / kManifestName).stat()) folders.push_back(folder);
  }
  std::vector<Listed> all;
  if (folders.empty()) return all;
  const Holds holds(place);
  for (const Place& folder : folders) {
    const bool is_unfinished = std::ranges::any_of(holds.all(), [&](const Hold& hold) {
      return hold.folder == folder.name() && (hold.use == Use::kWrite || hold.use == Use::kRemove);
    });
    if (!is_unfinished) all.push_back(describe_folder(folder));
  }
  std::ranges::sort(all, {}, [](const Listed& listed) { return listed.commit.saved_ms; });
  return all;
}

}  // namespace

bool has_checkpoints(const Place& place) {
  return (place / kCommitsName).stat() || (place / kManifestName).stat();
}

std::vector<Listed> list_checkpoints(const Place& place, bool with_pins) {
  std::vector<Listed> all;
  for (const Commit& commit : Commits(place).list()) {
    all.push_back({commit, commit.damage ? place : place / commit.folder});
  }
  if (!all.empty() && !with_pins) return all;
  if (!all.empty()) {
    const Holds holds(place);
    for (Listed& listed : all) listed.is_pinned = holds.has_live(listed.commit.folder, Use::kPin);
  } else if ((place / kManifestName).stat()) {
    all.push_back(describe_folder(place));
  } else if (const auto itself = place.stat(); itself && !itself->is_folder) {
    throw Error(Code::kInvalid, "{}: is a file, not a folder of checkpoints", place.key);
  } else {
    all = list_uncommitted(place);
  }
  return all;
}

Json as_json(const Listed& listed) {
  const Commit& commit = listed.commit;
  if (commit.damage) {
    return {{"step", nullptr}, {"path", nullptr}, {"problem", commit.damage->what()}};
  }
  return {{"step", commit.step},
          {"path", listed.folder.typed()},
          {"bytes", commit.bytes},
          {"world_size", commit.world_size},
          {"saved_at", static_cast<double>(commit.saved_ms) / 1000},
          {"pinned", listed.is_pinned},
          {"superseded", commit.is_superseded}};
}

Listed choose(const Place& place, std::optional<uint64_t> step) {
  const std::vector<Listed> all = list_checkpoints(place, false);
  std::optional<Error> damage;
  for (const Listed& listed : std::views::reverse(all)) {
    if (listed.commit.damage) {
      damage = listed.commit.damage;
      if (!step) break;
    } else if (step.value_or(listed.commit.step) == listed.commit.step) {
      return listed;
    }
  }
  throw damage.value_or(no_such(place, step, all));
}

std::unique_ptr<Checkpoint> open_checkpoint(const Place& place, std::optional<uint64_t> step,
                                            std::optional<Duration> lease) {
  for (std::string tried;;) {
    const auto [commit, folder, is_pinned] = choose(place, step);
    try {
      return std::make_unique<Checkpoint>(folder, lease, commit.number > 0);
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound || std::exchange(tried, folder.key) == folder.key) throw;
    }
  }
}

void pin(const Place& place, uint64_t step, bool is_pinned) {
  if (!(place / kCommitsName).stat()) {
    throw Error(Code::kNotFound, "{}: has no commits", place.key)
        .with_hint("give the place that the job saves to");
  }
  const Place folder = choose(place, step).folder;
  if (is_pinned) {
    set_pin(place, folder.name(), true);
    if (!Holds(place).has_live(folder.name(), Use::kRemove) && (folder / kManifestName).stat())
      return;
    set_pin(place, folder.name(), false);
    throw Error(Code::kNotFound, "{}: was removed before it could be pinned", folder.key);
  }
  for (const Listed& listed : list_checkpoints(place)) {
    if (listed.is_pinned && listed.commit.step == step) set_pin(place, listed.commit.folder, false);
  }
}

}  // namespace headrace::checkpoint
