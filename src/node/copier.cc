#include "node/copier.h"

#include <set>

#include "base/buffer_pool.h"
#include "cache/page.h"
#include "checkpoint/names.h"
#include "checkpoint/receipt.h"
#include "cluster/cluster_reader.h"
#include "cluster/prefix.h"

namespace headrace::node {
namespace {

constexpr uint64_t kPieceBytes = 4 * kBlockBytes;
constexpr Duration kAfterFailure = std::chrono::seconds(2);

// The nodes that have both the checkpoint's origin and the destination's.
cluster::View::Pool writers_of(const cluster::View& view, const Intent& intent) {
  const cluster::View::Pool* const from = view.pool_of(intent.place);
  const cluster::View::Pool* const to = view.pool_of(intent.destination);
  if (from == nullptr || to == nullptr) return {};
  cluster::View::Pool both = *to;
  for (auto& entry : both.zones) {
    const auto readers = from->zones.find(entry.first);
    std::erase_if(entry.second, [&](const cluster::Member* member) {
      return readers == from->zones.end() || std::ranges::count(readers->second, member) == 0;
    });
  }
  return both;
}

}  // namespace

struct Copier::Shared {
  Site& site;
  std::shared_ptr<Account> account;
  std::function<void()> wake;
  std::atomic<bool> is_stopped{false};
  std::atomic<bool> is_paused{false};
  std::atomic<uint64_t> done_bytes{0};

  std::mutex mutex;
  std::set<std::string> wanted;  // This node's, and not yet copied.
  std::set<std::string> running;
  std::set<std::string> copied;
  bool has_failed = false;  // For good.
  std::string problem;
  Clock::time_point resting_until;

  void copy(const IntentRecord& record, const ObjectVersion& file, uint64_t& counted_bytes);
  void try_copy(const IntentRecord& record, const ObjectVersion& file);
};

void Copier::Shared::copy(const IntentRecord& record, const ObjectVersion& file,
                          uint64_t& counted_bytes) {
  const Interruptible until_stopped([this, outer = current_interrupt()] {
    (*outer)();
    if (is_stopped) throw Error(Code::kCancelled, "the intent has ended");
    if (is_paused) throw Error(Code::kCancelled, "it gave way");
  });
  check_interrupt();
  const Opener origins = site.origins_for(record.tenant);
  const Place source = origins(file.place);
  const Place target = copy_of(site, *record.intent) / source.name();
  site.snapshot()->tenant(record.tenant)->check_write(target.typed());
  // A file appears whole, and no other save has this folder's name.
  if (const auto found = target.stat(); found && found->size == file.size) {
    done_bytes += counted_bytes = file.size;
    return;
  }
  const auto reader = open_recorded(site.client_for(record.tenant), origins, file);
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

void Copier::Shared::try_copy(const IntentRecord& record, const ObjectVersion& file) {
  uint64_t counted_bytes = 0;
  std::optional<Error> failure;
  try {
    copy(record, file, counted_bytes);
  } catch (const std::exception&) {
    failure = checkpoint::as_error(std::current_exception());
  }
  {
    const std::lock_guard lock(mutex);
    running.erase(file.place);
    if (failure) {
      done_bytes -= counted_bytes;
      resting_until = Clock::now() + kAfterFailure;
    } else {
      wanted.erase(*copied.insert(file.place).first);
    }
    if (failure && failure->code() != Code::kCancelled && !has_failed) {
      problem = failure->what();
      has_failed = failure->code() != Code::kIo;
    }
  }
  if (!is_stopped) wake();
}

Copier::Copier(Site& site, Workers& workers, std::shared_ptr<Account> account,
               std::function<void()> wake)
    : workers_(workers), shared_(new Shared{site, std::move(account), std::move(wake)}) {}

Copier::~Copier() { shared_->is_stopped = true; }

void Copier::follow(const std::shared_ptr<const IntentRecord>& record,
                    const std::shared_ptr<const cluster::View>& view, bool is_paused) {
  shared_->is_paused = is_paused;
  const cluster::Member& self = shared_->site.self;
  const std::lock_guard lock(shared_->mutex);
  shared_->wanted.clear();
  if (writing_zone(*view, *record->intent) != self.zone) return;
  const cluster::View::Pool writers = writers_of(*view, *record->intent);
  for (const ObjectVersion& file : *record->files) {
    if (shared_->copied.contains(file.place) ||
        cluster::split_typed(file.place).key.ends_with(checkpoint::kManifestName) ||
        writers.rank(self.zone, object_name("", file.place), kNever, 1).at(0)->id != self.id) {
      continue;
    }
    shared_->wanted.insert(file.place);
    if (is_paused || shared_->has_failed || Clock::now() < shared_->resting_until ||
        !shared_->running.insert(file.place).second) {
      continue;
    }
    workers_.post(record->intent->priority == Priority::kBackground ? 1 : 0,
                  [shared = shared_, record, &file] { shared->try_copy(*record, file); });
  }
}

bool Copier::is_done() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->wanted.empty() || shared_->has_failed;
}

uint64_t Copier::done_bytes() const { return shared_->done_bytes; }

std::string Copier::problem() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->wanted.empty() && !shared_->has_failed ? "" : shared_->problem;
}

std::string writing_zone(const cluster::View& view, const Intent& intent) {
  const cluster::View::Pool writers = writers_of(view, intent);
  if (writers.size_of(writers.origin.zone) > 0) return writers.origin.zone;
  for (const auto& [zone, members] : writers.zones) {
    if (writers.size_of(zone) > 0) return zone;
  }
  return "";
}

Place copy_of(const Site& site, const Intent& intent) {
  const std::string_view folder = cluster::split_typed(intent.place).key;
  return site.origins.resolve(
      (site.origins.locate(intent.destination) / folder.substr(folder.rfind('/') + 1)).typed());
}

}  // namespace headrace::node
