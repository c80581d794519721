#include "cache/block_cache.h"

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>

#include "base/checksum.h"
#include "base/workers.h"
#include "support/files.h"

namespace headrace {
namespace {

constexpr uint64_t kCost = kBlockBytes + (4 * kKiB);
constexpr Slices kAll = ~Slices{0};

ObjectVersion object(const std::string& name, uint64_t blocks = 64) {
  return {"/" + name, "v1", blocks * kBlockBytes};
}

bool put(BlockCache& cache, const std::string& name, uint64_t index, const BlockCache::Claim& claim,
         const std::shared_ptr<Account>& account = nullptr) {
  static const std::string bytes(kBlockBytes, 'x');
  const BlockCache::Pin pin = cache.pin(object(name), index);
  if (account) cache.hold(pin, kAll, account, claim);
  if (!cache.reserve(pin, kAll, claim)) return false;
  cache.write(pin, 0, bytes);
  return true;
}

std::string present(BlockCache& cache, const std::string& name, uint64_t count) {
  std::string marks;
  for (uint64_t index = 0; index < count; ++index)
    marks += cache.missing(cache.pin(object(name), index), kAll) == 0 ? 'x' : '.';
  return marks;
}

TEST(BlockCache, AnyRangeReadsBackWithItsChecksumUnderChurn) {
  const Scratch scratch;
  BlockCache cache(
      {.folder = (scratch / "blocks").key, .disk_bytes = 3 * kCost, .memory_bytes = 2 * kCost});
  const std::string data = random_bytes((9 * kBlockBytes) + 5001, 1);
  const ObjectVersion file{"/file", "v1", data.size()};
  parallel_for(4, 4, [&](size_t seed) {
    std::mt19937_64 dice(seed);
    for (int turn = 0; turn < 300; ++turn) {
      const BlockCache::Pin pin = cache.pin(file, dice() % file.blocks());
      const std::string_view block =
          std::string_view(data).substr(pin.index() * kBlockBytes, pin.bytes());
      const uint64_t begin = dice() % block.size();
      const Interval range{begin, begin + 1 + ((dice() % (block.size() - begin)) >> (dice() % 12))};
      for (Slices left = cache.look(pin, range, true).missing; left != 0;
           left &= ~first_run_of(left)) {
        const Interval run = span_of(first_run_of(left), block.size());
        while (!cache.reserve(pin, first_run_of(left), {"t"})) std::this_thread::yield();
        cache.write(pin, run.begin, block.substr(run.begin, run.size()));
      }
      const BlockFile opened = cache.open(pin, range, true);
      ASSERT_EQ(opened.read(range), block.substr(begin, range.size())) << "seed " << seed;
      ASSERT_EQ(opened.crc_of(range), crc32c(block.substr(begin, range.size()))) << "seed " << seed;
      const BlockCache::Usage usage = cache.usage();
      ASSERT_LE(usage.disk_bytes, 3 * kCost);
      ASSERT_LE(usage.memory_bytes, 2 * kCost);
    }
  });
  EXPECT_GT(cache.usage().evicted, 0);
}

TEST(BlockCache, EvictsWhatIsNeededLastAndPrefetchesDoNoHarm) {
  BlockCache cache({.memory_bytes = 4 * kCost, .next_use = [](uint64_t, uint64_t index) {
                      return index == 3 ? INFINITY : static_cast<float>(10 * index);
                    }});
  for (uint64_t index = 0; index < 4; ++index) put(cache, "a", index, {"t"});
  EXPECT_TRUE(put(cache, "a", 5, {"t", {Worth::kPlanned, -50}}));
  EXPECT_EQ(present(cache, "a", 7), "xxx..x.");
  EXPECT_FALSE(put(cache, "a", 6, {"t", {Worth::kPlanned, -60}}));
  EXPECT_TRUE(put(cache, "a", 4, {"t", {Worth::kPlanned, -40}}));
  EXPECT_EQ(present(cache, "a", 7), "xxx.x..");
}

TEST(BlockCache, TenantsEndWithTheirShares) {
  BlockCache cache({.memory_bytes = 16 * kCost});
  cache.set_portions({{"large", {3}}, {"small", {1}}});
  const auto account = std::make_shared<Account>();
  for (uint64_t index = 0; index < 32; ++index)
    put(cache, "junk", index, {"small", {Worth::kKept, -1}}, account);
  EXPECT_EQ(account->held_bytes, 16 * kBlockBytes);
  for (uint64_t index = 0; index < 32; ++index) put(cache, "work", index, {"large"});
  for (uint64_t index = 32; index < 64; ++index)
    put(cache, "junk", index, {"small", {Worth::kKept, -1}}, account);
  EXPECT_NEAR(static_cast<double>(cache.usage().tenant_bytes["large"]) / kCost, 12, 1);
  EXPECT_EQ(account->held_bytes / kBlockBytes, cache.usage().tenant_bytes["small"] / kCost);
  EXPECT_TRUE(account->has_lost);
}

TEST(BlockCache, APinnedBlockStaysAndADroppedOneStillReads) {
  BlockCache cache({.memory_bytes = kCost});
  put(cache, "a", 0, {"t"});
  {
    const BlockCache::Pin pin = cache.pin(object("a"), 0);
    EXPECT_FALSE(put(cache, "a", 1, {"t"}));
    cache.drop(pin);
    EXPECT_EQ(present(cache, "a", 1), ".");
    EXPECT_EQ(cache.open(pin, {0, 2}, false).read({0, 2}), "xx");
  }
  EXPECT_EQ(cache.usage().memory_bytes, 0);
}

TEST(BlockCache, FindsItsBlocksAgainAndTrustsNone) {
  const Scratch scratch;
  const BlockCacheOptions options{.folder = (scratch / "blocks").key, .disk_bytes = 8 * kCost};
  {
    BlockCache cache(options);
    for (uint64_t index = 0; index < 4; ++index) put(cache, "a", index, {"t"});
  }
  std::map<std::string, std::string> files;  // In the order of their slots.
  for (const auto& entry : std::filesystem::recursive_directory_iterator(options.folder)) {
    if (entry.is_regular_file()) files[entry.path().filename()] = entry.path();
  }
  const auto path = [&files](int index) { return std::next(files.begin(), index)->second; };
  flip_bit(scratch / path(1), 123);
  std::filesystem::copy_file(path(0), path(2), std::filesystem::copy_options::overwrite_existing);
  BlockCache cache(options);
  while (cache.usage().blocks < 3 || std::filesystem::exists(path(2))) std::this_thread::yield();
  EXPECT_EQ(present(cache, "a", 4), "xx.x");
  EXPECT_TRUE(cache.look(cache.pin(object("a"), 1), {0, 1}, true).is_cold);
  EXPECT_TRUE(cache.verify(cache.pin(object("a"), 0), {0, kBlockBytes}));
  EXPECT_FALSE(cache.verify(cache.pin(object("a"), 1), {0, kBlockBytes}));
  EXPECT_EQ(present(cache, "a", 4), "x..x");
}

}  // namespace
}  // namespace headrace
