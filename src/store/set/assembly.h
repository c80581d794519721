// Puts a range of an object together from whichever cells are at hand. Every byte that it gives has
// passed its checksum, so parity needs none of its own.
#pragma once

#include <optional>
#include <set>

#include "base/reed_solomon.h"
#include "store/set/encoding.h"

namespace headrace {

// Belongs to one thread. The sums and `out` must outlive it.
class Assembly {
 public:
  Assembly(Striping striping, std::string_view sums, uint64_t offset, std::span<char> out);

  // The stripes from the first to the last that still lack something. Empty once `out` is whole.
  Interval lacking() const;
  // The same, for what one data shard has.
  Interval lacking(unsigned shard) const;

  // A shard's cell, padded with zeros, which must stay until the end. A plain one must be sound.
  void add(uint64_t stripe, unsigned shard, const char* cell);
  // Works out what it can of the rest.
  void solve();
  // Parity shards that have given wrong bytes.
  const std::set<unsigned>& suspects() const { return suspects_; }

 private:
  struct Stripe {
    std::vector<const char*> cells;
    uint64_t lacking = 0;  // A bit for each data shard.
    bool has_news = false;
  };

  void deliver(uint64_t stripe, unsigned shard, const char* cell);
  void solve(uint64_t stripe);
  bool try_with(uint64_t stripe, const std::vector<unsigned>& sources);
  Interval span_of(uint64_t shards) const;

  Striping striping_;
  std::string_view sums_;
  uint64_t offset_;
  std::span<char> out_;
  uint64_t first_stripe_;
  std::vector<Stripe> stripes_;
  std::set<unsigned> suspects_;

  // The next stripe is likely to need the same.
  std::vector<unsigned> coder_sources_;
  std::vector<unsigned> coder_wanted_;
  std::optional<ShardCoder> coder_;
  Buffer scratch_;
};

}  // namespace headrace
