#include "simulation/save.h"

#include <cmath>

#include "checkpoint/committer.h"
#include "simulation/control.h"

namespace headrace::simulation {
namespace {

constexpr size_t kRanksOfHost = 8;
constexpr uint64_t kPartBytes = 8 * kMiB;
constexpr uint64_t kSmallBytes = 16 * kKiB;

}  // namespace

Save::Save(World& world, const Field& settings, std::vector<const File*> weights)
    : world_(world),
      weights_(std::move(weights)),
      other_bytes_(settings["other_bytes"].integer()),
      commit_seconds_(settings["commit_seconds"].number()) {}

// An upload in parts takes a request to begin, and one to complete.
void Save::write_file(Host& host, uint64_t bytes, const Action& whole) {
  const Action stored = [this, whole] {
    ++all_files_;
    whole();
  };
  if (bytes <= kPartBytes) {
    world_.network.put(host, bytes, stored);
    return;
  }
  world_.network.put(host, 0, [this, &host, bytes, stored] {
    const Action part_is_in = after_all(divide_up(bytes, kPartBytes), [this, &host, stored] {
      world_.network.put(host, 0, stored);
    });
    for (uint64_t at = 0; at < bytes; at += kPartBytes)
      world_.network.put(host, std::min(kPartBytes, bytes - at), part_is_in);
  });
}

// The weights go first. Then come the optimizer's state, the rank's own values and the receipt.
void Save::write_rank(size_t rank, const Action& done) {
  Host& host = hosts_[rank / kRanksOfHost];
  const Action weight_is_in = after_all(2, [this, &host, done] {
    const Action file_is_in =
        after_all(3, [this, &host, done] { world_.network.put(host, kSmallBytes, done); });
    for (const uint64_t bytes : {other_bytes_, kSmallBytes, kSmallBytes})
      write_file(host, bytes, file_is_in);
  });
  for (const File* file : {weights_[2 * rank], weights_[(2 * rank) + 1]}) {
    write_file(host, file->object.size, [this, file, weight_is_in] {
      whole_.push_back(file);
      weight_is_in();
    });
  }
}

void Save::start(Action committed) {
  const auto ranks = static_cast<uint32_t>(weights_.size() / 2);
  while (hosts_.size() * kRanksOfHost < ranks) hosts_.emplace_back(0, world_.machine.host_rate);
  const Action receipt_is_in = after_all(ranks, [this, ranks, committed = std::move(committed)] {
    written_at = world_.events.now();
    world_.events.after(commit_seconds_, [this, ranks, committed] {
      committed_at = world_.events.now();
      whole_.push_back(weights_.back());
      for (const double since : receipts_) {
        double time = since;
        while (time < committed_at) {
          const Duration waited(static_cast<int64_t>(1e6 * (time - since)));
          time +=
              seconds_of(checkpoint::poll_interval(waited, ranks)) + world_.machine.origin_latency;
        }
        told_at = std::max(told_at, time + world_.machine.origin_latency);
      }
      committed();
    });
  });
  for (size_t rank = 0; rank < ranks; ++rank) {
    write_rank(rank, [this, receipt_is_in] {
      receipts_.push_back(world_.events.now());
      receipt_is_in();
    });
  }
}

// It looks for the commit, and then lists a page at a time. A listing has what was there at its
// start. Only the names that the intent includes are listed.
void Save::watch(const std::string& id) {
  const bool is_sealed = committed_at > 0;
  const double seconds = world_.machine.listing_seconds(whole_.size());
  world_.events.after(seconds, [this, id, is_sealed, seconds, count = whole_.size()] {
    if (std::exchange(listed_, count) != count) {
      node::Files files;
      for (const File* file : std::span(whole_).first(count)) files.push_back(file->object);
      std::ranges::sort(files);
      world_.control->revise(id, std::move(files), is_sealed);
    }
    if (!is_sealed)
      world_.events.after(std::clamp(4 * seconds, 0.2, 10.0), [this, id] { watch(id); });
  });
}

}  // namespace headrace::simulation
