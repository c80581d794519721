#include "node/checkpoints.h"

#include <set>

#include "checkpoint/commits.h"
#include "checkpoint/names.h"
#include "node/appraisal.h"
#include "node/ledger.h"

namespace headrace::node {
namespace {

// A manifest is written before its commit, which may yet fail.
bool is_committed(const Place& folder) {
  const std::vector<checkpoint::Commit> commits = checkpoint::Commits(folder.parent()).list();
  return std::ranges::count(commits, folder.name(), &checkpoint::Commit::folder) > 0;
}

// A run commits its saves in order, so a later one's commit shows that this is not still to come.
bool is_overtaken(const Place& folder, const IntentRecord& record) {
  const auto own = checkpoint::Attempt::named(folder.name());
  return own &&
         std::ranges::any_of(
             checkpoint::Commits(folder.parent()).list(), [&](const checkpoint::Commit& commit) {
               const auto other = checkpoint::Attempt::named(commit.folder);
               return other && other->run == own->run &&
                      commit.saved_ms > record.created_ms - 60'000 &&
                      std::tie(other->step, other->number) > std::tie(own->step, own->number);
             });
}

// The weights are a fraction of a large checkpoint's files, and a listing goes a page at a time.
std::vector<ObjectInfo> list_wanted(const Place& folder, const Intent& intent) {
  if (intent.include.empty()) return folder.store->list(folder.key);
  std::set<std::string> given(intent.include.begin(), intent.include.end());
  given.emplace(checkpoint::kManifestName);
  std::vector<std::string> starts;
  for (const std::string& start : given) {
    if (starts.empty() || !start.starts_with(starts.back())) starts.push_back(start);
  }
  return folder.store->list_starting(folder.key, starts);
}

}  // namespace

bool grow_checkpoint(const Site& site, const IntentRecord& record) {
  const Intent& intent = *record.intent;
  const auto tenant = site.snapshot()->tenant(record.tenant);
  const Place folder = site.origins_for(record.tenant)(intent.place);
  const Place manifest = folder / checkpoint::kManifestName;
  const bool is_sealed = manifest.stat() && is_committed(folder);
  Files files;
  uint64_t bytes = 0;
  for (const ObjectInfo& entry : list_wanted(folder, intent)) {
    if (entry.is_folder || entry.key.ends_with(kTemporarySuffix) ||
        !(entry.key == manifest.key ? is_sealed : is_included(intent, entry.key))) {
      continue;
    }
    files.push_back(cluster::version_of(entry, entry.key + folder.store->query()));
    bytes += entry.size;
  }
  std::ranges::sort(files);
  if (files.empty() &&
      (!record.files->empty() || (is_overtaken(folder, record) && !manifest.stat())))
    throw Error(Code::kNotFound, "{}: was removed before it could be copied", folder.key);
  if (!is_sealed && files == *record.files) return false;
  if (is_sealed && files.size() == 1)
    throw Error(Code::kInvalid, "{}: has none of the files that were asked for", folder.key);
  check_files(site, *tenant, intent, files);
  if (record.bytes == 0) check_worth(site, *tenant, intent, bytes);
  site.catalog.decide([&](db::Transaction& t) {
    check_quotas(t, site, *tenant, record.id, intent, bytes, files);
    t.execute(R"(UPDATE intents SET files = $2, bytes = $3, file_count = $4, sealed = $5,
                 revision = revision + 1, state = 'running', changed_ms = $7
                 WHERE id = $1 AND revision = $6 AND ended_ms = 0)",
              {record.id, encode_files(files), bytes, files.size(), is_sealed, record.revision,
               t.now_ms()});
  });
  return true;
}

void fail_checkpoint(const Site& site, const IntentRecord& record, const std::string& problem) {
  site.catalog.write(
      [&](db::Transaction& t) { end_intent(t, record.id, IntentState::kFailed, problem); });
  if (!site.origins.has(record.intent->destination)) return;
  const Place target = copy_of(site, *record.intent);
  site.snapshot()->tenant(record.tenant)->check_write(target.typed());
  if ((target / checkpoint::kManifestName).stat()) return;
  for (const ObjectVersion& file : *record.files)
    (target / site.origins.locate(file.place).name()).remove();
  if (target.store->list(target.key).empty()) target.remove();
}

void finish_copy(const Site& site, const IntentRecord& record) {
  const Place folder = site.origins_for(record.tenant)(record.intent->place);
  const Place target = copy_of(site, *record.intent);
  site.snapshot()->tenant(record.tenant)->check_write(target.typed());
  std::map<std::string, uint64_t, std::less<>> copied;
  for (const ObjectInfo& entry : target.store->list(target.key))
    copied[entry.key.substr(target.key.size() + 1)] = entry.size;
  if (copied.contains(checkpoint::kManifestName)) return;
  const auto is_there = [&](const std::string& name) {
    const ObjectVersion* const file = record.find((folder / name).typed());
    if (file != nullptr && (!copied.contains(name) || copied[name] != file->size))
      throw Error(Code::kChanged, "{}: was removed or changed after it was copied",
                  (target / name).key);
    return file != nullptr;
  };
  const Place source = folder / checkpoint::kManifestName;
  checkpoint::Manifest manifest =
      checkpoint::decode_manifest(source.read(checkpoint::kLargestManifestBytes), source.key);
  std::erase_if(manifest.shards, [&](const auto& group) {
    return !std::ranges::all_of(group.second, [&](uint32_t rank) {
      const std::string name = checkpoint::shard_name(group.first, rank);
      return is_there(name) && is_there(name + std::string(checkpoint::kSumsSuffix));
    });
  });
  std::erase_if(manifest.entries, [&](const checkpoint::Entry& entry) {
    const std::string group =
        entry.is_tensor() ? entry.group
                          : checkpoint::group_of(entry.name.substr(0, entry.name.find('.')));
    return entry.is_tensor() ? !manifest.shards.contains(group)
                             : !is_included(*record.intent, group + "-");
  });
  for (uint32_t rank = 0; manifest.has_own && rank < manifest.world_size; ++rank)
    manifest.has_own = is_there(checkpoint::own_name(rank));
  (target / checkpoint::kManifestName).write(checkpoint::encode_manifest(manifest));
}

}  // namespace headrace::node
