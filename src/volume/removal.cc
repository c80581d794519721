#include "volume/removal.h"

#include "base/settings.h"
#include "base/text.h"
#include "volume/progress.h"
#include "volume/survey.h"

namespace headrace::volume {
namespace {

void check_unused(const Tables& tables) {
  for (const SessionRow& session : tables.get(read_sessions)) {
    if (!session.is_live()) continue;
    throw Error(Code::kDenied, "the volume {} is in use by {}", quote(tables.name()),
                printable(session.host))
        .with_hint(fmt::format("unmount it, or stop that process; one that has died counts for {}",
                               format_duration(std::chrono::milliseconds(session.lease_ms))));
  }
}

// A store with no folders of its own has none to remove.
void remove_if_empty(const Place& folder) {
  if (folder.store->list(folder.key).empty()) folder.remove();
}

void clear_folder(const Place& folder) {
  folder.store->clear_abandoned(folder.key, Duration::zero());
  for (const ObjectInfo& inner : folder.store->list(folder.key)) {
    const Place place{folder.store, inner.key};
    if (inner.is_folder && place.name().find_first_not_of("0123456789abcdef") == std::string::npos)
      remove_if_empty(place);
  }
  progress_file(folder).remove();
  tenure_file(folder).remove();
  remove_if_empty(folder);
}

}  // namespace

Removed remove_volume(const Catalog& catalog, const std::string& name, const Opener& opener,
                      bool is_dry_run) {
  const std::optional<Description> found = catalog.find(name);
  const Description volume = found ? *found : catalog.get(name);
  check_unused(catalog.tables_of(volume));
  const Place folder = folder_of(volume, opener);
  const Place file = tenure_file(folder);
  const std::string tenure = file.stat() ? file.read(kKiB) : "";
  if (volume.is_ready && tenure.empty()) {
    throw Error(Code::kDenied, "{}: is missing, so the volume's objects cannot be deleted",
                file.key)
        .with_hint(
            "if the pool is gone for good, run `headrace volume set NAME --take-pool` first");
  }
  if (volume.is_ready && tenure == volume.tenure + "\n")
    check_ownership(catalog.tables_of(volume), volume, folder);
  // A load that was killed may have taken the tenure, and its objects must stay. So a removal
  // leaves a mark of its own, which also shuts out writers.
  const std::string mark = volume.tenure + " removing\n";
  Removed removed{.owned_pool =
                      tenure == mark || (volume.is_ready && tenure == volume.tenure + "\n")};
  if (removed.owned_pool) {
    if (!is_dry_run) {
      file.write(mark);
      catalog.withdraw(volume);
    }
    scan_pool(folder, [&](const std::vector<Stored>& page) {
      if (!is_dry_run) folder.store->remove_many(keys_of(folder, page));
      removed.objects += page.size();
      for (const Stored& object : page) removed.bytes += object.size;
    });
    if (!is_dry_run) clear_folder(folder);
  }
  if (!is_dry_run) catalog.drop(volume);
  return removed;
}

}  // namespace headrace::volume
