// The part of a pool that writes.
#include "base/exit_gate.h"
#include "volume/pool.h"
#include "volume/pools/cache_folder.h"
#include "volume/pools/notes.h"
#include "volume/pools/shard_writes.h"
#include "volume/progress.h"

namespace headrace::volume {

void Pool::require_ownership() {
  if (!is_checked_) {
    members_->layout(kLayoutLife);
    check_ownership(*members_);
    is_checked_ = true;
  }
  const std::lock_guard lock(mutex_);
  if (denial_) std::rethrow_exception(denial_);
}

void Pool::tend(bool is_at_end) {
  try {
    const ExitGate gate;
    const TimeLimit limit(std::chrono::seconds(5), "the catalog");
    if (!is_at_end)
      members_->layout(std::chrono::seconds(members_->layout()->is_plain() ? 60 : 10));
    notes_->write(tables_, members_->layout()->pace, is_at_end);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): notes are only advice.
  }
  renew_ownership(is_at_end);
}

void Pool::renew_ownership(bool is_at_end) {
  if (!is_checked_ || (!is_at_end && since(tended_at_) < std::chrono::minutes(1))) return;
  tended_at_ = Clock::now();
  const bool must_mark = has_uploaded_.exchange(false);
  std::exception_ptr denial;
  try {
    const ExitGate gate;
    const TimeLimit limit(std::chrono::seconds(10), "the pool");
    members_->layout(kLayoutLife);
    if (must_mark || !is_at_end) check_ownership(*members_, SilentServer::kPassOver);
    if (must_mark && !mark_progress(*members_)) has_uploaded_ = true;
  } catch (const Error& error) {
    if (must_mark) has_uploaded_ = true;
    if (error.code() != Code::kDenied) return;
    denial = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  denial_ = denial;
}

void Pool::cache_writes(std::shared_ptr<CacheFolder> cache) {
  const std::lock_guard lock(mutex_);
  cache_ = std::move(cache);
}

Object Pool::put(Id id, Id session, const Buffer& bytes, uint64_t size, Bytes kind) {
  const ExitGate gate;
  require_ownership();
  Object object{.id = id, .size = size, .location = location_of(id, session)};
  std::unique_lock lock(mutex_);
  const std::shared_ptr<CacheFolder> cache = kind == Bytes::kNew ? cache_ : nullptr;
  lock.unlock();
  if (cache && cache->try_put(object.location, {bytes.get(), size})) {
    object.sums = Encoding({{}, size}, bytes).sums();
    object.version = Placement{.cache = cache->name()}.encode();
  } else if (!upload_shards(*members_, object, bytes)) {
    notes_->add_short_write();
  }
  has_uploaded_ = true;
  return object;
}

std::shared_future<Object> Pool::upload(Id id, Id session, Buffer bytes, uint64_t size,
                                        uint64_t capacity, Bytes kind) {
  const uint64_t held = std::max(size, capacity);
  room_->begin_upload(held);
  // A task may be dropped before it starts.
  std::shared_ptr<void> share(nullptr, [room = room_, held](void*) { room->end_upload(held); });
  const auto result = std::make_shared<std::promise<Object>>();
  std::shared_future<Object> uploaded = result->get_future().share();
  uploaders_.post(0, [this, id, session, bytes = std::move(bytes), size, kind, result,
                      share = std::move(share)]() mutable {
    try {
      Object object = put(id, session, bytes, size, kind);
      bytes.reset();
      result->set_value(std::move(object));
    } catch (...) {
      result->set_exception(std::current_exception());
    }
  });
  return uploaded;
}

}  // namespace headrace::volume
