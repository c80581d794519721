#include "volume/removal.h"

#include "base/settings.h"
#include "base/text.h"
#include "volume/pools/deletion.h"
#include "volume/progress.h"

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

struct Folder {
  MemberId member = 0;
  Place place;
};

// A load that was killed may have taken the tenure, and its objects must stay. So a removal leaves
// a mark of its own, which also shuts out writers.
std::string mark_of(const Description& volume) { return volume.tenure + " removing\n"; }

std::vector<Folder> owned_folders(const Members& members) {
  const Description& volume = members.volume();
  const std::shared_ptr<const Layout> layout = members.layout();
  std::vector<Folder> owned;
  bool has_begun = false;
  for (const MemberSpec* member : layout->members()) {
    const Place& folder = members.open(*member).folder();
    const std::string tenure = read_marks(folder).tenure.value_or("");
    if (volume.is_ready && tenure.empty()) {
      throw Error(Code::kDenied, "{}: is missing, so the volume's objects cannot be deleted",
                  tenure_file(folder).key)
          .with_hint(
              layout->is_plain()
                  ? "if the pool is gone for good, run `headrace volume set NAME --take-pool` first"
                  : "if it is gone for good, run `headrace volume member drain NAME PLACE --lost` "
                    "first");
    }
    has_begun = has_begun || tenure == mark_of(volume);
    if (tenure == mark_of(volume) || (volume.is_ready && tenure == volume.tenure + "\n"))
      owned.push_back({member->id, folder});
  }
  if (has_begun) return owned;
  if (2 * owned.size() <= layout->members().size()) return {};
  check_ownership(members);
  return owned;
}

}  // namespace

Removed remove_volume(const Catalog& catalog, const std::string& name, const Opener& opener,
                      bool is_dry_run) {
  const std::optional<Description> found = catalog.find(name);
  const Description volume = found ? *found : catalog.get(name);
  const Members members(catalog.tables_of(volume), volume, opener);
  check_unused(members.tables());
  const std::vector<Folder> folders = owned_folders(members);
  Removed removed{.owned_pool = !folders.empty()};
  if (removed.owned_pool && !is_dry_run) {
    for (const Folder& folder : folders) tenure_file(folder.place).write(mark_of(volume));
    catalog.withdraw(volume);
  }
  for (const Folder& folder : folders) {
    scan_member(folder.member, folder.place, [&](const std::vector<Stored>& page) {
      std::vector<std::string> keys;
      for (const Stored& shard : page) {
        keys.push_back((folder.place / shard.name.text()).key);
        removed.bytes += shard.size;
      }
      removed.objects += page.size();
      if (!is_dry_run) folder.place.store->remove_many(keys);
    });
    if (!is_dry_run) clear_member(folder.place);
  }
  if (!is_dry_run) catalog.drop(volume);
  return removed;
}

}  // namespace headrace::volume
