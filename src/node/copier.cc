#include "node/copier.h"

#include <set>

#include "base/buffer_pool.h"
#include "cache/page.h"
#include "checkpoint/names.h"
#include "cluster/cluster_store.h"
#include "cluster/prefix.h"

namespace headrace::node {
namespace {

constexpr uint64_t kPieceBytes = 4 * kBlockBytes;
constexpr Duration kAfterFailure = std::chrono::seconds(2);

}  // namespace

struct Copier::Shared {
  Site& site;
  std::shared_ptr<Account> account;
  std::function<void()> wake;
  std::atomic<bool> is_stopped{false};
  std::atomic<bool> is_paused{false};
  std::atomic<uint64_t> done_bytes{0};

  std::mutex mutex;
  std::set<std::string> taken;  // Copied, or being copied.
  std::set<std::string> wanted;
  std::string problem;
  Clock::time_point resting_until;

  void copy(const IntentRecord& record, const ObjectVersion& file, uint64_t& counted_bytes);
};

void Copier::Shared::copy(const IntentRecord& record, const ObjectVersion& file,
                          uint64_t& counted_bytes) {
  const Interruptible until_stopped([this, outer = current_interrupt()] {
    (*outer)();
    if (is_stopped) throw Error(Code::kCancelled, "the intent has ended");
    if (is_paused) throw Error(Code::kCancelled, "it gave way");
  });
  check_interrupt();
  const Place source = cluster::with_cluster(site.origins_for(record.tenant),
                                             site.client_for(record.tenant))(file.place);
  const Place target = copy_of(site, *record.intent) / source.name();
  site.snapshot()->tenant(record.tenant)->check_write(target.typed());
  // A file appears whole, and no other save has this folder's name.
  if (const auto found = target.stat(); found && found->size == file.size) {
    done_bytes += counted_bytes = file.size;
    return;
  }
  const auto reader = source.store->open_version({source.key, file.size, file.version});
  const auto writer = target.create();
  writer->expect_size(file.size);
  const Interruptible unless_paused([this, outer = current_interrupt()] {
    if (!is_paused || is_stopped) (*outer)();  // What is half written waits instead.
  });
  const Buffer buffer = BufferPool(0).acquire(std::min(kPieceBytes, file.size) + 1);
  for (uint64_t at = 0; at < file.size; at += kPieceBytes) {
    while (is_paused && !is_stopped) sleep_interruptibly(kInterruptInterval);
    const std::span piece(buffer.get(), std::min(kPieceBytes, file.size - at));
    reader->read(at, piece);
    writer->append({piece.data(), piece.size()});
    counted_bytes += piece.size();
    done_bytes += piece.size();
    account->moved_bytes += piece.size();
  }
  writer->commit();
}

Copier::Copier(Site& site, Workers& workers, std::shared_ptr<Account> account,
               std::function<void()> wake)
    : workers_(workers), shared_(new Shared{site, std::move(account), std::move(wake)}) {}

Copier::~Copier() { shared_->is_stopped = true; }

void Copier::follow(const std::shared_ptr<const IntentRecord>& record,
                    const std::shared_ptr<const cluster::View>& view, bool is_paused) {
  shared_->is_paused = is_paused;
  const cluster::Member& self = shared_->site.self;
  const cluster::View::Pool* const pool = view->pool_of(record->intent->destination);
  if (pool == nullptr || writing_zone(*view, *record->intent) != self.zone) return;
  const std::lock_guard lock(shared_->mutex);
  for (const ObjectVersion& file : *record->files) {
    if (shared_->taken.contains(file.place) ||
        cluster::split_typed(file.place).key.ends_with(checkpoint::kManifestName) ||
        pool->rank(self.zone, object_name("", file.place), kNever, 1).at(0)->id != self.id) {
      continue;
    }
    shared_->wanted.insert(file.place);
    if (is_paused || Clock::now() < shared_->resting_until) continue;
    shared_->taken.insert(file.place);
    const auto rank =
        static_cast<uint64_t>(Priority::kUrgent) - static_cast<uint64_t>(record->intent->priority);
    workers_.post(rank, [shared = shared_, record, &file] {
      uint64_t counted_bytes = 0;
      try {
        shared->copy(*record, file, counted_bytes);
        const std::lock_guard inner(shared->mutex);
        shared->wanted.erase(file.place);
      } catch (const std::exception& problem) {
        const std::lock_guard inner(shared->mutex);
        shared->done_bytes -= counted_bytes;
        shared->taken.erase(file.place);
        shared->resting_until = Clock::now() + kAfterFailure;
        if (!shared->is_paused) shared->problem = problem.what();
      }
      if (!shared->is_stopped) shared->wake();
    });
  }
}

bool Copier::is_done() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->wanted.empty();
}

uint64_t Copier::done_bytes() const { return shared_->done_bytes; }

std::string Copier::problem() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->wanted.empty() ? "" : shared_->problem;
}

std::string writing_zone(const cluster::View& view, const Intent& intent) {
  const cluster::View::Pool* const pool = view.pool_of(intent.destination);
  if (pool == nullptr) return "";
  if (pool->size_of(pool->origin.zone) > 0) return pool->origin.zone;
  for (const auto& [zone, members] : pool->zones) {
    if (pool->size_of(zone) > 0) return zone;
  }
  return "";
}

Place copy_of(const Site& site, const Intent& intent) {
  const std::string_view folder = cluster::split_typed(intent.place).key;
  return site.origins.resolve(
      (site.origins.locate(intent.destination) / folder.substr(folder.rfind('/') + 1)).typed());
}

}  // namespace headrace::node
