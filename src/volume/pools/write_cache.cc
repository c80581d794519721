#include "volume/pools/write_cache.h"

#include "base/exit_gate.h"
#include "base/settings.h"
#include "base/text.h"
#include "volume/garbage.h"

namespace headrace::volume {
namespace {

constexpr unsigned kAtOnce = 4;

}  // namespace

WriteCache::WriteCache(Volume& volume, const WriteCacheOptions& options)
    : volume_(volume),
      folder_(std::make_shared<CacheFolder>(volume.pool()->members(), options)),
      ticker_([this]() -> Duration {
        try {
          const ExitGate gate;
          const Tended done = drain();
          if (done.failures == 0) return std::chrono::milliseconds(done.objects > 0 ? 10 : 250);
          warn(fmt::format("the write cache cannot drain: {}", done.problems[0]));
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `finish` says it.
        }
        return std::chrono::seconds(5);
      }) {
  volume.pool()->cache_writes(folder_);
}

WriteCache::~WriteCache() { volume_.pool()->cache_writes(nullptr); }

Mended WriteCache::drain_one(const Mender& mender, const Stored& file) const {
  const std::optional<Object> object = mender.row_of(file.name.object);
  if (!object) return Mended::kUnchanged;
  const Placement placement = Placement::decode(object->version);
  Mended mended = Mended::kUnchanged;
  if (!placement.cache.empty()) {
    if (placement.cache != folder_->name())
      throw Error(Code::kIo, "object {} is recorded in the write cache {}", object->id,
                  printable(placement.cache));
    const Plan plan = plan_for(mender.situation(), object->id, placement);
    if (plan.need == Need::kNone) throw Error(Code::kIo, "no member of the first pool answers");
    mended = mender.carry_out(*object, plan);
    if (mended != Mended::kDone) return mended;
  }
  folder_->remove(file.name.text(), file.size);
  return mended;
}

Tended WriteCache::drain() {
  Tended done;
  std::optional<Mender> mender;
  scan_member(0, folder_->folder(), [&](std::vector<Stored> page) {
    std::set<Id> ids;
    for (const Stored& file : page) ids.insert(file.name.object);
    std::vector<Stored> abandoned;
    std::map<Id, Object> rows;
    volume_.tables().read([&](Scope& scope) {
      uint64_t used = 0;
      abandoned = orphans_among(scope, page, {}, used);
      rows = read_objects(scope, ids);
    });
    for (const Stored& file : abandoned) {
      if (!rows.contains(file.name.object)) folder_->remove(file.name.text(), file.size);
    }
    std::erase_if(page, [&](const Stored& file) {
      const auto row = rows.find(file.name.object);
      return row == rows.end() || row->second.location != file.name.text();
    });
    if (page.empty()) return;
    if (!mender) mender.emplace(volume_, Patience::kWatching);
    parallel_for(page.size(), kAtOnce, [&](size_t index) {
      Tended one;
      one.attempt("", page[index].size, [&] { return drain_one(*mender, page[index]); });
      const std::lock_guard lock(mutex_);
      for (Tended* sum : {&done, &total_}) {
        sum->objects += one.objects;
        sum->bytes += one.bytes;
      }
      done.failures += one.failures;
      if (done.problems.empty()) done.problems = one.problems;
    });
  });
  return done;
}

Tended WriteCache::finish() {
  volume_.pool()->cache_writes(nullptr);
  ticker_.stop();
  const Tended last = drain();
  if (last.failures == 0) return total_;
  throw Error(Code::kIo, "{}: still has {}: {}", folder_->folder().key,
              counted(last.failures, "object"), last.problems[0])
      .with_hint("`headrace volume repair NAME --write-cache DIR` drains it");
}

}  // namespace headrace::volume
