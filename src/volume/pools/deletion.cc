#include "volume/pools/deletion.h"

#include "store/set/set_check.h"
#include "volume/garbage.h"

namespace headrace::volume {
namespace {

bool is_whole(const Members& members, const Object& object, const std::set<MemberId>& up) {
  if (object.is_foreign) return true;
  const Placement placement = Placement::decode(object.version);
  return std::ranges::all_of(placement.members(), [&](MemberId id) { return up.contains(id); }) &&
         look_at_set(members.set_of(object, placement)).sound() == placement.scheme.shards();
}

// A store with no folders of its own has none to remove.
void remove_if_empty(const Place& folder) {
  if (folder.store->list(folder.key).empty()) folder.remove();
}

}  // namespace

// A session that was taken for dead may have spoken since.
std::vector<Stored> confirm_orphans(const Members& members, std::span<const Stored> found,
                                    const std::set<MemberId>& up) {
  std::vector<Stored> orphans;
  std::map<Id, Object> rows;
  members.tables().transact({}, [&](Scope& scope) {
    uint64_t used = 0;
    orphans = orphans_among(scope, {found.begin(), found.end()}, {}, used);
    std::set<Id> ids;
    for (const Stored& orphan : orphans) ids.insert(orphan.name.object);
    rows = read_objects(scope, ids);
  });
  std::erase_if(orphans, [&](const Stored& orphan) {
    const auto row = rows.find(orphan.name.object);
    return row != rows.end() &&
           (is_shard_of(orphan, row->second) || !is_whole(members, row->second, up));
  });
  return orphans;
}

uint64_t delete_shards(const Members& members, const std::vector<Stored>& shards,
                       const std::set<MemberId>& up) {
  if (shards.empty()) return 0;
  check_ownership(members);
  const std::shared_ptr<const Layout> layout = members.layout();
  uint64_t bytes = 0;
  for (const MemberSpec* member : layout->members()) {
    if (!up.contains(member->id)) continue;
    const Place& folder = members.open(*member).folder();
    std::vector<std::string> keys;
    for (const Stored& shard : shards) {
      if (shard.member != member->id) continue;
      keys.push_back((folder / shard.name.text()).key);
      bytes += shard.size;
    }
    if (!keys.empty()) folder.store->remove_many(keys);
  }
  return bytes;
}

void clear_member(const Place& folder) {
  folder.store->clear_abandoned(folder.key, Duration::zero());
  for (const ObjectInfo& inner : folder.store->list(folder.key)) {
    const Place place{folder.store, inner.key};
    if (inner.is_folder && place.name().find_first_not_of("0123456789abcdef") == std::string::npos)
      remove_if_empty(place);
  }
  progress_file(folder).remove();
  tenure_file(folder).remove();
  member_file(folder).remove();
  remove_if_empty(folder);
}

}  // namespace headrace::volume
