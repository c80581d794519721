#include "volume/pool.h"

#include <algorithm>

#include "base/text.h"
#include "store/archive.h"
#include "volume/pools/cache_folder.h"
#include "volume/pools/notes.h"
#include "volume/rows.h"
#include "volume/sums.h"

namespace headrace::volume {
namespace {

constexpr unsigned kUploaders = 32;
constexpr Duration kLongestDraining = std::chrono::seconds(30);
constexpr unsigned kReadsAtOnce = 16;
// Reading so much that is not wanted is cheaper than another request.
constexpr uint64_t kBridgedBytes = 128 * kKiB;
constexpr size_t kMostRemembered = 8192;

// One read of an object, for extents that lie close together in it.
struct Stretch {
  Interval range;
  std::vector<const Extent*> extents;
};

std::vector<Stretch> stretches_of(const Extents& extents) {
  std::vector<const Extent*> sorted;
  for (const Extent& extent : extents) {
    if (extent.object != 0) sorted.push_back(&extent);
  }
  std::ranges::sort(sorted, {}, [](const Extent* e) { return std::pair(e->object, e->start); });
  std::vector<Stretch> stretches;
  for (const Extent* extent : sorted) {
    if (stretches.empty() || stretches.back().extents[0]->object != extent->object ||
        extent->start > stretches.back().range.end + kBridgedBytes) {
      stretches.push_back({{extent->start, extent->start}});
    }
    Stretch& last = stretches.back();
    last.range.end = std::max(last.range.end, extent->start + extent->length);
    last.extents.push_back(extent);
  }
  return stretches;
}

}  // namespace

std::string location_of(Id object, Id session) { return ShardName{object, session}.text(); }

Pool::Pool(Tables tables, Description volume, Opener opener, std::shared_ptr<Room> room)
    : tables_(std::move(tables)),
      members_(std::make_shared<Members>(tables_, std::move(volume), std::move(opener))),
      notes_(std::make_shared<Notes>()),
      room_(room ? std::move(room) : std::make_shared<Room>()),
      uploaders_(kUploaders) {}

Place Pool::place_of(const Object& object) const {
  if (object.is_foreign) return members_->opener()(object.location);
  const auto set = members_->set_of(object, Placement::decode(object.version));
  for (const ShardFile& shard : set->shards) {
    if (shard.member != nullptr) return shard.member->folder() / shard.name;
  }
  throw Error(Code::kNotFound, "{}: is on no member", set->name);
}

std::optional<std::string> Pool::local_copy(const Object& object, uint64_t bytes) const {
  if (object.is_foreign) return std::nullopt;
  const Placement placement = Placement::decode(object.version);
  if (placement.scheme.is_coded()) return std::nullopt;
  const auto set = members_->set_of(object, placement);
  for (size_t turn = 0; turn < set->shards.size(); ++turn) {
    const auto& [member, name] = set->shards[(object.id + turn) % set->shards.size()];
    if (member == nullptr || !member->is_near() || member->reading.is_avoided() ||
        member->folder().is_remote()) {
      continue;
    }
    if (members_->layout()->pools.size() > 1) notes_->add_read(object.id, bytes);
    return (member->folder() / name).key;
  }
  return std::nullopt;
}

void Pool::remember(const std::shared_ptr<const Object>& object) const {
  if (recent_.size() >= kMostRemembered) older_ = std::exchange(recent_, {});
  recent_[object->id] = object;
}

Pool::Objects Pool::objects_of(const Extents& extents) const {
  Objects objects;
  std::set<Id> missing;
  std::unique_lock lock(mutex_);
  for (const Extent& extent : extents) {
    if (extent.object == 0) continue;
    if (const auto recent = recent_.find(extent.object); recent != recent_.end()) {
      objects.insert(*recent);
    } else if (const auto older = older_.find(extent.object); older != older_.end()) {
      remember(objects[extent.object] = older->second);
    } else {
      missing.insert(extent.object);
    }
  }
  if (missing.empty()) return objects;
  lock.unlock();
  auto found = tables_.get([&](Scope& scope) { return read_objects(scope, missing); });
  lock.lock();
  for (const Id id : missing) {
    if (!found.contains(id))
      throw Error(Code::kChanged, "{}: has no record of object {}", tables_.name(), id);
    remember(objects[id] = std::make_shared<Object>(std::move(found[id])));
  }
  return objects;
}

bool Pool::is_remote(const Extents& extents) const {
  const auto longest = std::ranges::max_element(
      extents, {}, [](const Extent& extent) { return extent.object == 0 ? 0 : extent.length; });
  if (longest == extents.end() || longest->object == 0) return false;
  const auto object = object_for(*longest);
  if (object->is_foreign) return has_scheme(object->location);
  const std::shared_ptr<const Layout> layout = members_->layout();
  return std::ranges::any_of(Placement::decode(object->version).members(), [&](MemberId id) {
    const MemberSpec* const member = layout->find(id);
    return member == nullptr || has_scheme(member->place);
  });
}

bool Pool::has_remote_member() const { return members_->layout()->has_remote_member(); }

bool Pool::is_any_archived(const Extents& extents) const {
  const std::shared_ptr<const Layout> layout = members_->layout();
  return layout->pools.size() > 1 &&
         std::ranges::any_of(objects_of(extents), [&](const auto& entry) {
           const Object& object = *entry.second;
           return !object.is_foreign &&
                  !Placement::decode(object.version).pool_in(*layout).storage_class.empty();
         });
}

void Pool::read(const Extents& extents, uint64_t offset, std::span<char> out) const {
  const auto target = [&](const Extent& extent) {
    return out.subspan(extent.at - offset, extent.length);
  };
  uint64_t filled = 0;
  for (const Extent& extent : extents) {
    std::ranges::fill(out.subspan(filled, extent.at - offset - filled), 0);
    if (extent.object == 0) std::ranges::copy(extent.inline_bytes(), target(extent).begin());
    filled = extent.end() - offset;
  }
  std::ranges::fill(out.subspan(filled), 0);
  const std::vector<Stretch> stretches = stretches_of(extents);
  if (stretches.empty()) return;
  const Objects objects = objects_of(extents);
  const auto read_stretch = [&](size_t index) {
    const auto& [range, parts] = stretches[index];
    const Object& object = *objects.at(parts[0]->object);
    if (parts.size() == 1) {
      read_counted(object, range.begin, target(*parts[0]));
      return;
    }
    const Buffer buffer = acquire(range.size());
    read_counted(object, range.begin, {buffer.get(), range.size()});
    for (const Extent* part : parts)
      std::copy_n(buffer.get() + (part->start - range.begin), part->length, target(*part).begin());
  };
  if (stretches.size() > 1 && is_remote(extents)) {
    parallel_for(stretches.size(), kReadsAtOnce, read_stretch);
  } else {
    for (size_t index = 0; index < stretches.size(); ++index) read_stretch(index);
  }
}

void Pool::read(const Object& object, uint64_t start, std::span<char> out) const {
  if (start > object.size || out.size() > object.size - start)
    throw Error(Code::kCorrupt, "{}: an extent goes past its end", object.location);
  try {
    if (!object.is_foreign) {
      read_own(object, start, out);
      return;
    }
    const Place place = place_of(object);
    const auto reader = place.store->open_version({place.key, object.size, object.version});
    reader->read(start, out);
    reader->check_unchanged();
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kChanged) throw;
    throw Error(Code::kChanged, "{}", error.what())
        .with_hint(object.is_foreign ? "it is attached: refresh it with `headrace volume attach`"
                                     : "`headrace volume check` names the files that need it");
  }
}

std::shared_ptr<const Object> Pool::moved(const Object& object) const {
  auto found = tables_.get([&](Scope& scope) { return read_objects(scope, {object.id}); });
  if (found.empty() || found.begin()->second.version == object.version) return nullptr;
  const auto now = std::make_shared<Object>(std::move(found.begin()->second));
  const std::lock_guard lock(mutex_);
  remember(now);
  return now;
}

// A move deletes the old shards at once, so any failure may only mean that the row is old.
void Pool::read_own(const Object& object, uint64_t start, std::span<char> out) const {
  const Clock::time_point began = Clock::now();
  for (std::shared_ptr<const Object> latest;;) {
    const Object& tried = latest ? *latest : object;
    try {
      read_placed(tried, start, out);
      return;
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled) throw;
      if (auto now = moved(tried)) {
        latest = std::move(now);
        continue;
      }
      const std::string cache = Placement::decode(tried.version).cache;
      if (cache.empty() || error.code() != Code::kNotFound) throw;
      if (since(began) > kLongestDraining) {
        throw Error(Code::kCorrupt, "object {} is only in the write cache {}", object.id,
                    printable(cache))
            .with_errno(EIO)
            .with_hint("on that host, run `headrace volume repair NAME --write-cache DIR`");
      }
    }
    sleep_interruptibly(std::chrono::milliseconds(100));
  }
}

void Pool::read_placed(const Object& object, uint64_t start, std::span<char> out) const {
  const Placement placement = Placement::decode(object.version);
  if (!placement.cache.empty()) {
    read_copy(CacheFolder::find(*members_, placement.cache) / placement.name_of(object, 0).text(),
              object, start, out, *room_);
    return;
  }
  const std::shared_ptr<const SetObject> set = members_->set_of(object, placement);
  if (const ShardFile& only = set->shards[0]; set->shards.size() == 1 && only.member != nullptr) {
    read_copy(only.member->folder() / only.name, object, start, out, *room_);
    return;
  }
  std::set<unsigned> damaged;
  read_set(set, start, out, damaged);
  if (!damaged.empty()) note_damage(object, damaged);
}

void Pool::note_damage(const Object& object, const std::set<unsigned>& shards) const {
  const Placement placement = Placement::decode(object.version);
  std::vector<MemberId> members;
  for (const unsigned shard : shards) {
    const MemberId member = placement.holdings[shard].value_or(Holding()).member;
    if (notes_->is_news(object, member)) members.push_back(member);
  }
  if (members.empty() || moved(object)) return;
  for (const MemberId member : members) notes_->add_damage(object, member);
}

void Pool::read_counted(const Object& object, uint64_t start, std::span<char> out) const {
  try {
    read(object, start, out);
  } catch (const Error& error) {
    if (object.is_foreign || !is_frozen(error)) throw;
    notes_->add_demand(object.id);
    throw Error(Code::kIo, "object {} is in the archive", object.id)
        .with_errno(ENODATA)
        .with_hint(
            "it has been asked for; `headrace volume recall NAME/PATH` asks for whole files");
  }
  if (!object.is_foreign && members_->layout()->pools.size() > 1)
    notes_->add_read(object.id, out.size());
}

}  // namespace headrace::volume
