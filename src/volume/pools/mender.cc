#include "volume/pools/mender.h"

#include "base/process.h"
#include "base/random.h"
#include "base/text.h"
#include "store/archive.h"
#include "volume/pools/cache_folder.h"
#include "volume/pools/shard_writes.h"

namespace headrace::volume {
namespace {

// False if that takes a while.
bool thaw(const Place& file, const PoolSpec& pool) {
  Archive* const archive = archive_of(file);
  const Thaw state = archive == nullptr ? Thaw::kReadable : archive->thaw_of(file.key);
  if (state == Thaw::kFrozen) archive->thaw(file.key, pool.restore_days, pool.restore_tier);
  return state == Thaw::kReadable;
}

// No change may leave an object with less than it had, unless the pool asks for less.
bool is_worth_it(const Plan& plan, const Placement& before, const Placement& after,
                 size_t written) {
  const size_t shards = after.members().size();
  if (plan.is_like_write) return shards >= plan.target->least_shards();
  if (shards == after.scheme.shards())
    return written == plan.targets.size() || plan.need == Need::kRepair;
  const auto gain =
      static_cast<int64_t>(shards + before.scheme.data - after.scheme.data - plan.holders);
  return shards >= after.scheme.data && plan.need == Need::kRepair && written > 0 && gain >= 0;
}

// From the files of one object: each way that they could make it up.
std::vector<Placement> placements_from(const Layout& layout, const Object& object,
                                       const std::vector<Stored>& files) {
  std::map<std::pair<std::string, unsigned>, Placement> ways;
  const Id first_session = Placement::decode("").name_of(object, 0).session;
  for (const auto& [member, name, size, modified_ms] : files) {
    const PoolSpec* const pool = layout.pool_with(member);
    if (name.data > kMostDataShards || name.index >= name.data + kMostParityShards ||
        (name.nonce == 0 && name.session != first_session)) {
      continue;
    }
    Placement& way = ways[{pool->name, name.data}];
    const size_t shard = name.data > 1 ? name.index : way.holdings.size();
    if (shard >= name.data + kMostParityShards ||
        (name.data == 1 && std::ranges::count(way.members(), member) > 0))
      continue;
    way.holdings.resize(std::max<size_t>({way.holdings.size(), shard + 1, name.data}));
    way.scheme = {name.data, static_cast<unsigned>(way.holdings.size()) - name.data};
    way.holdings[shard] = Holding{member, name.nonce == 0 ? 0 : name.session, name.nonce};
  }
  std::vector<Placement> all;
  all.reserve(ways.size());
  for (auto& [key, way] : ways) all.push_back(std::move(way));
  return all;
}

}  // namespace

Damage damage_in(const Object& object, const std::optional<SetFindings>& findings) {
  Damage found;
  const Placement placement = Placement::decode(object.version);
  for (size_t shard = 0; findings && shard < placement.holdings.size(); ++shard) {
    const std::optional<Holding>& holding = placement.holdings[shard];
    const std::optional<Error>& fault = findings->faults[shard];
    if (holding && fault && is_damage(*fault)) found.emplace(object.id, holding->member);
  }
  return found;
}

Mender::Mender(Volume& volume, Patience patience)
    : volume_(volume),
      members_(volume.pool()->members()),
      patience_(patience),
      situation_(assess(members_, patience)) {}

std::optional<Object> Mender::row_of(Id id) const {
  auto rows = volume_.tables().get([&](Scope& scope) { return read_objects(scope, {id}); });
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.begin()->second));
}

std::optional<SetFindings> Mender::examine(const Object& object, bool reads) const {
  Placement placement = Placement::decode(object.version);
  if (!placement.cache.empty() && CacheFolder::has(members_, placement.cache, object))
    return std::nullopt;
  const bool is_archived = !placement.pool_in(*situation_.layout).storage_class.empty();
  for (std::optional<Holding>& holding : placement.holdings) {
    if (holding && situation_.presence.failures.contains(holding->member)) holding.reset();
  }
  const auto set = members_.set_of(object, placement);
  SetFindings findings = reads && !is_archived ? verify_set(set) : look_at_set(set);
  if (placement.cache.empty() && findings.sound() == placement.members().size()) return findings;
  const std::optional<Object> now = row_of(object.id);
  return now && now->version == object.version ? std::optional(std::move(findings)) : std::nullopt;
}

// Through the session, since garbage collection takes the new files of one that has ended.
bool Mender::commit(const Object& object, const Placement& placement, Id session) const {
  const std::string text = placement.encode();
  bool is_changed = false;
  const auto change = [&](Edit& edit) {
    if (session != 0 && session != edit.session()) throw Refusal(EIO, "a move that took too long");
    is_changed = edit.writing().at(object.id).execute(
                     "UPDATE @objects SET version = $3 WHERE id = $1 AND version = $2",
                     {object.id, db::Bytes{object.version}, db::Bytes{text}}) == 1;
  };
  volume_.session().run({}, change, true);
  return is_changed;
}

Mended Mender::carry_out(const Object& object, const Plan& plan, uint64_t step_bytes) const {
  if (plan.need == Need::kNone) return Mended::kUnchanged;
  const PoolSpec& target = *plan.target;
  const Placement before = Placement::decode(object.version);
  const PoolSpec& source = before.pool_in(*situation_.layout);
  if (!source.storage_class.empty() && !thaw(volume_.pool()->place_of(object), source))
    return Mended::kThawing;
  volume_.pool()->require_ownership();
  ShardWrites writes{
      .pool = target.name,
      .placement = plan.kept,
      .targets = plan.targets,
      .session = volume_.enrolment().session(),
      .nonce = derive(0, random_id()) | 1U,
      .least = plan.is_like_write ? target.least_shards() : 0,
      .has_substitutes = plan.need != Need::kMove || &source != &target || plan.is_like_write,
      .step_bytes = step_bytes};
  // Shards that stay must be sound if others go with nothing in their place.
  const auto is_new = [&](const auto& one) { return !plan.kept.holdings[one.first]; };
  const size_t added = std::ranges::count_if(plan.targets, is_new);
  if (plan.kept.members().size() + added < plan.holders &&
      verify_set(members_.set_of(object, plan.kept)).sound() < plan.kept.members().size()) {
    throw Error(Code::kCorrupt, "object {}: has a damaged shard, so it keeps them all", object.id)
        .with_errno(EIO);
  }
  const Buffer bytes = acquire_for_shards(object.size);
  // A request to another host costs too much for steps.
  const bool is_whole =
      step_bytes == kNever || std::ranges::any_of(source.members, has_scheme, &MemberSpec::place);
  const uint64_t step = is_whole ? object.size : step_bytes * before.scheme.data;
  for (uint64_t at = 0; at < object.size; at += step)
    volume_.pool()->read(object, at, {bytes.get() + at, std::min(step, object.size - at)});
  const std::optional<Error> failure =
      write_shards(members_, object,
                   std::make_shared<Encoding>(Striping{target.scheme, object.size}, bytes), writes);
  Placement& after = writes.placement;
  size_t written = 0;
  for (const auto& [shard, member] : plan.targets) {
    written += after.holdings[shard] ? 1 : 0;
    if (!after.holdings[shard]) after.holdings[shard] = plan.kept.holdings[shard];
  }
  if (!is_worth_it(plan, before, after, written)) {
    discard_shards(members_, object, after, before);
    throw Error(
        Code::kIo, "object {}: the pool {} has taken {} of {}{}{}", object.id, quote(target.name),
        written,
        counted(std::max(plan.targets.size(), target.scheme.shards() - plan.kept.members().size()),
                "shard"),
        failure ? ": " : "", failure ? failure->what() : "")
        .with_errno(EIO);
  }
  if (!commit(object, after, writes.session)) {
    discard_shards(members_, object, after, before);
    return Mended::kUnchanged;
  }
  Placement old = before;
  for (std::optional<Holding>& holding : old.holdings) {
    if (holding && !situation_.is_up(holding->member)) holding.reset();
  }
  discard_shards(members_, object, old, after);
  return Mended::kDone;
}

const std::multimap<Id, Stored>& Mender::strays_near(Id id) {
  if (listed_group_ == id >> 16U) return listed_;
  listed_.clear();
  for (const MemberId member : situation_.presence.up) {
    const Place& folder = members_.open(*situation_.layout->find(member)).folder();
    for (const ObjectInfo& file :
         folder.store->list((folder / ShardName{id}.text()).parent().key)) {
      if (const auto name = ShardName::parse(file.key.substr(folder.key.size() + 1)))
        listed_.emplace(name->object, Stored{member, *name, file.size});
    }
  }
  listed_group_ = id >> 16U;
  return listed_;
}

// A catalog that has been brought back from a backup does not know of later moves.
bool Mender::adopt_strays(Object& object) {
  std::vector<Stored> files;
  const auto [first, last] = strays_near(object.id).equal_range(object.id);
  for (auto next = first; next != last; ++next) files.push_back(next->second);
  // A move that is under way would delete its files on finding the row changed.
  for (const SessionRow& session : volume_.tables().get(read_sessions)) {
    std::erase_if(files, [&](const Stored& file) {
      return file.name.nonce != 0 && file.name.session == session.id;
    });
  }
  for (const Placement& way : placements_from(*situation_.layout, object, files)) {
    const bool is_archived = !way.pool_in(*situation_.layout).storage_class.empty();
    const auto set = members_.set_of(object, way);
    if (!(is_archived ? look_at_set(set) : verify_set(set)).is_readable) continue;
    if (!commit(object, way, 0)) return false;
    object.version = way.encode();
    return true;
  }
  return false;
}

// Replaces what the situation and the catalog say of its damage. False if it has moved.
bool Mender::verify(Object& object) {
  std::optional<SetFindings> findings = examine(object, true);
  if (findings && !findings->is_readable && adopt_strays(object)) findings = examine(object, true);
  Damage found = damage_in(object, findings);
  // A member that is silent has not been examined.
  for (const MemberId member : Placement::decode(object.version).members()) {
    if (!situation_.is_up(member) && situation_.damage.contains({object.id, member}))
      found.emplace(object.id, member);
  }
  replace_damage(object.id, found);
  return findings.has_value();
}

void Mender::replace_damage(Id id, const Damage& found) {
  Damage& known = situation_.damage;
  const auto work = [&](Scope& scope) {
    scope.transaction().post("DELETE FROM volume_damage WHERE volume = $1 AND object = $2",
                             {scope.tables().volume(), id});
    record_damage(scope, found);
  };
  volume_.tables().transact({}, work, db::Durability::kVisible);
  known.erase(known.lower_bound({id, 0}), known.lower_bound({id + 1, 0}));
  known.insert(found.begin(), found.end());
}

Mended Mender::mend(Id id, bool is_suspect, uint64_t step_bytes) {
  std::optional<Object> object = row_of(id);
  if (!object && is_suspect) replace_damage(id, {});
  if (!object || object->is_foreign) return Mended::kUnchanged;
  const std::string before = object->version;
  if (is_suspect && !verify(*object)) return Mended::kUnchanged;
  const Placement placement = Placement::decode(object->version);
  if (!placement.cache.empty()) return Mended::kUnchanged;
  const Plan plan = plan_for(situation_, id, placement);
  const Mended mended = carry_out(*object, plan, step_bytes);
  if (mended == Mended::kDone && is_suspect) replace_damage(id, {});
  return mended == Mended::kUnchanged && object->version != before ? Mended::kDone : mended;
}

}  // namespace headrace::volume
