#include "volume/pool.h"

#include <algorithm>

#include "base/exit_gate.h"
#include "volume/progress.h"
#include "volume/rows.h"
#include "volume/sums.h"

namespace headrace::volume {
namespace {

constexpr unsigned kUploaders = 32;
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

uint64_t piece_bytes_of(uint64_t object_bytes) {
  return object_bytes <= kMiB ? 16 * kKiB : 64 * kKiB;
}

std::string location_of(Id object, Id session) {
  return fmt::format("{:x}/{:x}.{:x}", object >> 16U, object, session);
}

Pool::Pool(Tables tables, Description volume, Opener opener, std::shared_ptr<Room> room)
    : tables_(std::move(tables)),
      volume_(std::move(volume)),
      opener_(std::move(opener)),
      room_(room ? std::move(room) : std::make_shared<Room>()),
      uploaders_(kUploaders) {}

const Place& Pool::folder() const {
  const std::lock_guard lock(mutex_);
  if (!folder_) folder_ = folder_of(volume_, opener_);
  return *folder_;
}

Place Pool::place_of(const Object& object) const {
  return object.is_foreign ? opener_(object.location) : folder() / object.location;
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
      throw Error(Code::kChanged, "{}: has no record of object {}", volume_.name, id);
    remember(objects[id] = std::make_shared<Object>(std::move(found[id])));
  }
  return objects;
}

bool Pool::is_remote(const Extents& extents) const {
  const auto longest = std::ranges::max_element(
      extents, {}, [](const Extent& extent) { return extent.object == 0 ? 0 : extent.length; });
  if (longest == extents.end() || longest->object == 0) return false;
  const auto object = object_for(*longest);
  return has_scheme(object->is_foreign ? object->location : volume_.pool);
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
      read(object, range.begin, target(*parts[0]));
      return;
    }
    const Buffer buffer = acquire(range.size());
    read(object, range.begin, {buffer.get(), range.size()});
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
    throw Error(Code::kCorrupt, "{}: an extent goes past its end", place_of(object).key);
  try {
    if (!object.is_foreign) {
      read_verified(object, start, out);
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

void Pool::read_verified(const Object& object, uint64_t start, std::span<char> out) const {
  const uint64_t piece = piece_bytes_of(object.size);
  const Interval wide{start / piece * piece,
                      std::min(divide_up(start + out.size(), piece) * piece, object.size)};
  const Buffer buffer = wide.size() == out.size() ? nullptr : acquire(wide.size());
  const std::span<char> bytes = buffer ? std::span(buffer.get(), wide.size()) : out;
  const Place place = place_of(object);
  const auto reader = place.store->open_known(place.key, object.size);
  if (reader->info().size != object.size) {
    throw Error(Code::kCorrupt, "{}: has {} bytes, and was written with {}", place.key,
                reader->info().size, object.size);
  }
  // A network may damage what a disk has kept well.
  for (bool is_last = !reader->is_remote();; is_last = true) {
    reader->read(wide.begin, bytes);
    const auto damage = find_damage(object, wide.begin, {bytes.data(), bytes.size()});
    if (!damage) break;
    if (is_last)
      throw Error(Code::kCorrupt, "{}: the bytes from {} on fail their checksum", place.key,
                  *damage);
  }
  if (buffer) std::copy_n(buffer.get() + (start - wide.begin), out.size(), out.begin());
}

void Pool::require_ownership() {
  if (!is_checked_) {
    check_ownership(tables_, volume_, folder());
    is_checked_ = true;
  }
  const std::lock_guard lock(mutex_);
  if (denial_) std::rethrow_exception(denial_);
}

void Pool::tend(bool is_at_end) {
  if (!is_checked_ || (!is_at_end && since(tended_at_) < std::chrono::minutes(1))) return;
  tended_at_ = Clock::now();
  const bool must_mark = has_uploaded_.exchange(false);
  std::exception_ptr denial;
  try {
    const ExitGate gate;
    const TimeLimit limit(std::chrono::seconds(10), "the pool");
    if (must_mark || !is_at_end) check_ownership(tables_, volume_, folder());
    if (must_mark) mark_progress(tables_, volume_, folder());
  } catch (const Error& error) {
    if (must_mark) has_uploaded_ = true;
    if (error.code() != Code::kDenied) return;
    denial = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  denial_ = denial;
}

Object Pool::put(Id id, Id session, std::string_view bytes) {
  const ExitGate gate;
  require_ownership();
  Object object{.id = id, .size = bytes.size(), .location = location_of(id, session)};
  object.sums = sums_of(bytes);
  const Place place = place_of(object);
  place.store->put(place.key, bytes);
  has_uploaded_ = true;
  return object;
}

std::shared_future<Object> Pool::upload(Id id, Id session, Buffer bytes, uint64_t size,
                                        uint64_t capacity) {
  const uint64_t held = std::max(size, capacity);
  room_->begin_upload(held);
  // A task may be dropped before it starts.
  std::shared_ptr<void> share(nullptr, [room = room_, held](void*) { room->end_upload(held); });
  const auto result = std::make_shared<std::promise<Object>>();
  std::shared_future<Object> uploaded = result->get_future().share();
  uploaders_.post(0, [this, id, session, bytes = std::move(bytes), size, result,
                      share = std::move(share)]() mutable {
    try {
      Object object = put(id, session, {bytes.get(), size});
      bytes.reset();
      result->set_value(std::move(object));
    } catch (...) {
      result->set_exception(std::current_exception());
    }
  });
  return uploaded;
}

}  // namespace headrace::volume
