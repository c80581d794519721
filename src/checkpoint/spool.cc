#include "checkpoint/spool.h"

#include "base/checksum.h"
#include "base/workers.h"
#include "checkpoint/shard.h"

namespace headrace::checkpoint {
namespace {

constexpr unsigned kFilesAtOnce = 4;

}  // namespace

Place spools_of(const Place& local, const Place& place) {
  return local / digest_of(place.store->server() + place.key).substr(0, 16);
}

Spool::Spool(const Place& spools, Attempt attempt, uint32_t rank)
    : folder_(spools / fmt::format("{}.{}", attempt.name(), rank)),
      attempt_(std::move(attempt)),
      rank_(rank) {}

std::vector<Spool> Spool::claim_orphans(const Place& spools) {
  std::vector<Spool> orphans;
  std::shared_ptr<void> lead;
  for (const ObjectInfo& entry : spools.store->list(spools.key)) {
    const std::string_view name = std::string_view(entry.key).substr(entry.key.rfind('/') + 1);
    const size_t dot = std::min(name.find('.'), name.size());
    const auto attempt = Attempt::named(name.substr(0, dot));
    const auto rank = number_in(name.substr(dot), ".", "");
    if (!attempt || !rank || *rank >= kMostRanks || !entry.is_folder) continue;
    Spool spool(spools, *attempt, static_cast<uint32_t>(*rank));
    try {
      if (*rank == 0) {
        if (!lead) lead = spools.store->claim(spools.key);
        spool.lead_ = lead;
      }
      spool.claim();
      spool.receipt_ = (spool.folder_ / receipt_name(spool.rank_)).read(kLargestManifestBytes);
      orphans.push_back(std::move(spool));
    } catch (const Error& error) {
      if (error.code() != Code::kExists && error.code() != Code::kNotFound) throw;
      if (spool.claim_) spool.remove();
    }
  }
  return orphans;
}

void Spool::claim() {
  claim_ = folder_.store->claim(folder_.key);
  if (!claim_) {
    throw Error(Code::kUnsupported, "{}: is on a file system that has no locks", folder_.key)
        .with_hint("give a folder on the host's own disk as `local`");
  }
}

void Spool::land(std::string receipt) {
  (folder_ / receipt_name(rank_)).write(receipt);
  receipt_ = std::move(receipt);
}

void Spool::drain(const Place& place, bool may_skip) const {
  const Receipt head = decode_receipt(receipt_, (folder_ / receipt_name(rank_)).key);
  const Place target = place / head.id;
  std::vector<std::string> names;
  names.reserve(head.shards.size());
  for (const auto& [group, bytes] : head.shards) names.push_back(shard_name(group, rank_));
  parallel_for(names.size(), kFilesAtOnce, [&](size_t number) {
    const Place from = folder_ / names[number];
    const Place to = target / names[number];
    if (may_skip) to.store->clear_abandoned_at(to.key, Duration::zero());
    if (may_skip && to.with_suffix(kSumsSuffix).stat() && to.stat()) return;
    ReadCounts counts;
    const Shard shard(from, head.id, counts);
    const auto writer = to.create();
    writer->expect_size(shard.bytes());
    shard.scan([&](std::string_view bytes) { writer->append(bytes); });
    writer->commit();
    to.with_suffix(kSumsSuffix).write(from.with_suffix(kSumsSuffix).read(kNever));
  });
  if (!head.has_own) return;
  const Place own = folder_ / own_name(rank_);
  const std::string text = own.read(kLargestManifestBytes);
  decode_own(head.id, rank_, text, own.key);
  (target / own.name()).write(text);
}

void Spool::remove() const {
  (folder_ / receipt_name(rank_)).remove();
  for (const ObjectInfo& file : folder_.store->list(folder_.key)) folder_.store->remove(file.key);
  folder_.remove();
}

}  // namespace headrace::checkpoint
