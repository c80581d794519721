#include "store/set/encoding.h"

#include <atomic>
#include <numeric>

#include "base/checksum.h"
#include "base/process.h"
#include "base/reed_solomon.h"

namespace headrace {

Buffer acquire_for_shards(size_t bytes) {
  struct Shared {
    uint64_t generation = fork_generation();
    // An object's parity must fit in the idle bytes, or a busy writer faults it in each time.
    BufferPool buffers{12 * kMiB, 44 * kMiB};
  };
  // It is never dropped. The child of a fork may have inherited its lock, and makes another.
  static std::atomic<Shared*> current{nullptr};
  Shared* shared = current;
  while (shared == nullptr || shared->generation != fork_generation()) {
    auto fresh = std::make_unique<Shared>();
    if (current.compare_exchange_strong(shared, fresh.get())) shared = fresh.release();
  }
  return shared->buffers.acquire(bytes);
}

bool is_sound_cell(const Striping& striping, std::string_view sums, uint64_t begin,
                   std::string_view bytes) {
  const uint64_t at = begin / striping.cell_bytes() * sizeof(uint32_t);
  return bytes.empty() ||
         (at + sizeof(uint32_t) <= sums.size() && crc32c(bytes) == load<uint32_t>(&sums[at]));
}

Encoding::Encoding(Striping striping, Buffer object)
    : striping_(striping), object_(std::move(object)) {
  const Scheme scheme = striping_.scheme;
  if (!scheme.is_coded()) {
    add_sums({0, striping_.object_bytes});
    return;
  }
  const uint64_t cell = striping_.cell_bytes();
  parity_ = acquire_for_shards(scheme.parity * striping_.stripes() * cell);
  std::vector<unsigned> numbers(scheme.shards());
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::span<const unsigned> all = numbers;
  const ShardCoder coder(all.first(scheme.data), all.last(scheme.parity));
  std::vector<const char*> sources(scheme.data);
  std::vector<char*> targets(scheme.parity);
  std::string padded;
  // A stripe at a time, which the processor's cache holds from the first pass to the second.
  for (uint64_t stripe = 0; stripe < striping_.stripes(); ++stripe) {
    const Interval first = striping_.cell(stripe, 0);
    const Interval range{first.begin, striping_.cell(stripe, scheme.data - 1).end};
    const char* bytes = object_.get() + range.begin;
    if (range.size() < cell * scheme.data) {
      padded.assign(bytes, range.size()).resize(cell * scheme.data);
      bytes = padded.data();
    }
    for (unsigned shard = 0; shard < scheme.data; ++shard) sources[shard] = bytes + (shard * cell);
    for (unsigned row = 0; row < scheme.parity; ++row)
      targets[row] = parity_of(scheme.data + row) + (stripe * cell);
    coder.run(sources, targets, first.size());
    add_sums(range);
  }
}

void Encoding::add_sums(Interval range) {
  const uint64_t cell = striping_.cell_bytes();
  for (uint64_t at = range.begin; at < range.end; at += cell)
    append_value(sums_, crc32c({object_.get() + at, std::min(cell, range.end - at)}));
}

char* Encoding::parity_of(unsigned shard) const {
  return parity_.get() +
         ((shard - striping_.scheme.data) * striping_.stripes() * striping_.cell_bytes());
}

std::vector<std::string_view> Encoding::pieces_of(unsigned shard) const {
  if (!striping_.scheme.is_coded()) return {{object_.get(), striping_.object_bytes}};
  if (!striping_.is_plain(shard)) return {{parity_of(shard), striping_.shard_bytes(shard)}};
  std::vector<std::string_view> pieces;
  for (uint64_t stripe = 0; stripe < striping_.stripes(); ++stripe) {
    const Interval cell = striping_.cell(stripe, shard);
    if (cell.size() > 0) pieces.emplace_back(object_.get() + cell.begin, cell.size());
  }
  return pieces;
}

}  // namespace headrace
