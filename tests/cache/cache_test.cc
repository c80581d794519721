#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/workers.h"
#include "cache/cached_store.h"
#include "support/dice.h"
#include "support/files.h"
#include "support/remote_store.h"

namespace headrace {
namespace {

constexpr uint64_t kBlock = 8 * kPageBytes;

class Caching : public testing::Test {
 protected:
  Caching() { (folder / "object").write(bytes); }

  // Each is like another process.
  std::shared_ptr<HostCache> cache(uint64_t size, Eviction eviction = Eviction::kPlanned) const {
    return std::make_shared<HostCache>(CacheOptions{.dir = (folder / "cache").key,
                                                    .disk_bytes = size,
                                                    .eviction = eviction,
                                                    .memory_bytes = 0});
  }

  std::shared_ptr<Reader> open(std::shared_ptr<HostCache> through) const {
    return with_cache(remote_opener(traffic), std::move(through))(far(folder / "object")).open();
  }

  // How many bytes had to be fetched.
  uint64_t read(const Reader& reader, Interval range) const {
    const uint64_t before = traffic->bytes;
    EXPECT_TRUE(read_range(reader, range) == bytes.substr(range.begin, range.size()))
        << range.begin;
    return traffic->bytes - before;
  }

  bool hits(const Reader& reader, uint64_t block) const {
    return read(reader, {block * kBlock, (block + 1) * kBlock}) == 0;
  }

  bool still_caches(const std::shared_ptr<HostCache>& through) {
    const Place fresh = folder / std::to_string(++fresh_objects);
    fresh.write(bytes.substr(0, kBlock));
    const auto reader = with_cache(remote_opener(traffic), through)(far(fresh)).open();
    return !hits(*reader, 0) && hits(*reader, 0);
  }

  void read_at_random(const Reader& reader, uint64_t seed, int count) const {
    Dice dice(seed);
    for (int i = 0; i < count; ++i) {
      const uint64_t begin = dice.between(0, bytes.size());
      read(reader, {begin, std::min<uint64_t>(begin + dice.between(0, 1U << dice.between(0, 20)),
                                              bytes.size())});
    }
  }

  std::vector<std::filesystem::path> files() const {
    return {std::filesystem::directory_iterator((folder / "cache/pages-1").key), {}};
  }

  uint64_t disk_bytes() const {
    uint64_t sum = 0;
    for (const auto& file : files()) sum += std::filesystem::file_size(file);
    return sum;
  }

  // Room for this many blocks, and no more.
  static uint64_t size_for(uint64_t blocks) {
    return (32 * kKiB) + (blocks * 8 * (kPageBytes + PageTable::kBytesPerSlot));
  }

  Scratch folder;
  int fresh_objects = 0;
  std::string bytes = random_bytes((6 * kMiB) + 77, 1);
  std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>();
};

TEST_F(Caching, WhatOneProcessFetchedAnotherFinds) {
  EXPECT_EQ(read(*open(cache(8 * kMiB)), {0, bytes.size()}), bytes.size());
  read_at_random(*open(cache(8 * kMiB)), 1, 200);
  EXPECT_EQ(traffic->bytes, bytes.size());
}

TEST_F(Caching, ManyWhoAskAtOnceFetchOnce) {
  traffic->hook = [](const std::string&, std::span<char>) { sleep_interruptibly(Duration(3000)); };
  const std::vector readers{open(cache(8 * kMiB)), open(cache(8 * kMiB)), open(cache(8 * kMiB))};
  parallel_for(12, 12, [&](size_t i) {
    for (uint64_t block = 0; block < 20; ++block) hits(*readers[i % 3], block);
  });
  EXPECT_EQ(traffic->bytes, 20 * kBlock);
}

TEST_F(Caching, StaysInsideItsSizeUnderManyReaders) {
  for (const uint64_t size : {2 * kMiB, kSmallestCacheBytes, kMiB}) {
    const std::vector readers{open(cache(size)), open(cache(size, Eviction::kLru))};
    parallel_for(6, 6, [&](size_t i) { read_at_random(*readers[i % 2], size + i, 150); });
    EXPECT_LE(disk_bytes(), size);
    EXPECT_GT(disk_bytes(), size * 3 / 4);
  }
}

TEST_F(Caching, ResizingKeepsWhatFits) {
  read(*open(cache(size_for(8))), {0, 8 * kBlock});
  EXPECT_EQ(read(*open(cache(64 * kMiB)), {0, 8 * kBlock}), 0);
  EXPECT_EQ(read(*open(cache(size_for(4))), {0, 4 * kBlock}), 0);
  EXPECT_EQ(HostCache({.dir = (folder / "cache").key}).usage().capacity_bytes, 4 * kBlock);
}

TEST_F(Caching, APageWithWrongBytesIsFetchedAgainAndMended) {
  const auto reader = open(cache(8 * kMiB));
  hits(*reader, 0);
  flip_bit(folder / "cache/pages-1/pages", (3 * kPageBytes) + 5);
  EXPECT_EQ(read(*reader, {0, kBlock}), kPageBytes);
  EXPECT_TRUE(hits(*reader, 0));
}

TEST_F(Caching, AnyDamageToItsFilesCostsOnlyMisses) {
  for (uint64_t seed = 0; seed < seeds(40); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto shared = cache(3 * kMiB);
    const auto reader = open(shared);
    read_at_random(*reader, seed, 30);
    const auto forecast = shared->start_forecast();
    forecast->set_uses({{object_name("", reader->info().key), {0, 100}, 5, 9}});
    for (const auto& file : files()) {
      const uint64_t size = std::filesystem::file_size(file);
      const uint64_t at = dice.one_in(2) ? 0 : dice.between(0, size);
      if (dice.one_in(4)) std::filesystem::resize_file(file, at);
      if (!dice.one_in(3)) continue;
      std::fstream(file, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(at))
          << random_bytes(dice.between(0, size - at), seed);
    }
    read_at_random(*reader, seed, 60);
    EXPECT_TRUE(still_caches(shared));
  }
}

TEST_F(Caching, ANewVersionSharesNoPageWithTheOld) {
  const auto shared = cache(8 * kMiB);
  const auto old = open(shared);
  hits(*old, 0);
  (folder / "object").write(random_bytes(bytes.size(), 2));
  EXPECT_TRUE(hits(*old, 0));
  EXPECT_TRUE(fails([&] { read_range(*old, {0, 2 * kBlock}); }, Code::kChanged));
  bytes = random_bytes(bytes.size(), 2);
  EXPECT_FALSE(hits(*open(shared), 0));
}

TEST_F(Caching, AFailedFetchLeavesNothingAndFreesItsClaim) {
  const auto reader = open(cache(8 * kMiB));
  traffic->hook = [](const std::string&, std::span<char> out) {
    out[0] ^= 1;
    throw Error(Code::kIo, "down");
  };
  EXPECT_TRUE(fails([&] { hits(*reader, 0); }, Code::kIo, "down"));
  traffic->hook = nullptr;
  EXPECT_FALSE(hits(*open(cache(8 * kMiB)), 0));
}

TEST_F(Caching, ReadsThroughAFolderThatCannotBeMade) {
  (folder / "cache").write("a file");
  testing::internal::CaptureStderr();
  read_at_random(*open(cache(8 * kMiB)), 1, 20);
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(said, '\n'), 1);
  EXPECT_NE(said.find("reading through"), std::string::npos);
}

TEST_F(Caching, ReadsThroughWhileAStoppedProcessHoldsTheLock) {
  const auto reader = open(cache(8 * kMiB));
  hits(*reader, 0);
  const SharedFile stopped((folder / "cache/pages-1/state").key);
  ASSERT_TRUE(stopped.try_lock({0, 1}));
  EXPECT_FALSE(hits(*reader, 1));
  EXPECT_FALSE(hits(*reader, 1));
  EXPECT_TRUE(hits(*reader, 0));
}

TEST_F(Caching, SurvivesWritersKilledAtAnyMoment) {
  for (uint64_t seed = 0; seed < seeds(25); ++seed) {
    SCOPED_TRACE(seed);
    const pid_t child = ::fork();
    if (child == 0) {
      const auto shared = cache(2 * kMiB);
      const auto reader = open(shared);
      hits(*reader, 0);
      const auto forecast = shared->start_forecast();
      forecast->set_clock({});
      read_at_random(*reader, seed, 100'000);
      ::_exit(0);
    }
    std::this_thread::sleep_for(Duration(Dice(seed).between(0, 15'000)));
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    const auto shared = cache(2 * kMiB);
    const auto reader = open(shared);
    read_at_random(*reader, seed, 30);
    EXPECT_TRUE(still_caches(shared));
    EXPECT_EQ(shared->jobs(), 0);
    EXPECT_LE(disk_bytes(), 2 * kMiB);
  }
}

TEST_F(Caching, LruDropsWhatWasUsedLongestAgoAndTtlWhatWasStored) {
  for (const Eviction eviction : {Eviction::kLru, Eviction::kTtl}) {
    std::filesystem::remove_all((folder / "cache").key);
    const auto reader = open(cache(size_for(3), eviction));
    for (const uint64_t block : {0, 1, 2}) hits(*reader, block);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    for (const uint64_t block : {0, 3}) hits(*reader, block);
    EXPECT_TRUE(hits(*reader, 2));
    EXPECT_EQ(hits(*reader, 0), eviction == Eviction::kLru);
  }
}

TEST_F(Caching, TtlForgetsAPageInTime) {
  const auto reader = open(std::make_shared<HostCache>(CacheOptions{.dir = (folder / "cache").key,
                                                                    .disk_bytes = kMiB,
                                                                    .eviction = Eviction::kTtl,
                                                                    .ttl = Duration(1000)}));
  hits(*reader, 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_FALSE(hits(*reader, 0));
}

TEST_F(Caching, PlannedDropsWhatAllJobsNeedLast) {
  const auto shared = cache(size_for(4));
  const auto reader = open(shared);
  for (const uint64_t block : {0, 1, 2, 3}) hits(*reader, block);
  const auto use = [name = object_name("", reader->info().key)](uint64_t block, uint64_t step) {
    return Use{name, {8 * block, 8 * (block + 1)}, step, step + 1};
  };
  const auto slow = shared->start_forecast();
  slow->set_uses({use(0, 110), use(1, 120), use(2, 130), use(3, 90), use(4, 101), use(5, 101)});
  slow->set_clock({.fetched_step = 100, .steps_per_second = 1});
  const auto fast = shared->start_forecast();
  fast->set_uses({use(2, 500)});
  fast->set_clock({.steps_per_second = 100});
  // 3 has had its turn; and then 1 is 20 s away, 0 is 10 s and 2 is 5 s.
  for (const uint64_t block : {4, 5}) hits(*reader, block);
  for (const uint64_t block : {0, 2, 4, 5}) EXPECT_TRUE(hits(*reader, block)) << block;
}

TEST_F(Caching, BeyondTheForecastsPlannedKeepsWhatHasWaitedLongest) {
  const auto shared = cache(size_for(4));
  const auto reader = open(shared);
  EXPECT_TRUE(still_caches(shared));  // Nobody's object, which goes first.
  const auto job = shared->start_forecast();
  job->set_uses({{object_name("", reader->info().key), {300, 301}, 5, 6}});
  for (uint64_t block = 0; block < 12; ++block) hits(*reader, block);
  for (const uint64_t block : {0, 1, 2, 11}) EXPECT_TRUE(hits(*reader, block)) << block;
}

TEST(CacheSettings, WrongOnesAreNamed) {
  EXPECT_TRUE(fails([] { resolve({.size = "1k"}); }, Code::kUsage, "from 256"));
  EXPECT_TRUE(fails([] { resolve({.size = "big"}); }, Code::kUsage, "size"));
  EXPECT_TRUE(fails([] { resolve({.eviction = "mru"}); }, Code::kUsage, "planned, lru or ttl"));
  EXPECT_TRUE(fails([] { resolve({.ttl = "-1h"}); }, Code::kUsage, "ttl"));
  EXPECT_TRUE(fails([] { resolve({.dir = "s3://a/b"}); }, Code::kUsage, "local folder"));
  EXPECT_EQ(resolve({.eviction = "LRU"}).eviction, Eviction::kLru);
  EXPECT_EQ(resolve({.ttl = "1.5 H"}).ttl, std::chrono::minutes(90));
}

}  // namespace
}  // namespace headrace
