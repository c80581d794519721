#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <thread>

#include "cache/cached_store.h"
#include "dataset/shard_writer.h"
#include "loader/loader.h"
#include "loader/warm.h"
#include "support/dice.h"
#include "support/files.h"
#include "support/remote_store.h"

namespace headrace {
namespace {

class Streaming : public testing::Test {
 protected:
  Streaming() {
    write_dataset(folder / "a", 3, 1);
    write_dataset(folder / "b", 1, 2);
  }

  // Shards of 4 MiB.
  static void write_dataset(const Place& place, size_t shards, uint64_t seed) {
    Dice dice(seed);
    Manifest manifest;
    for (size_t number = 0; number < shards; ++number) {
      ShardWriter shard(place, number, TokenType::kUint16);
      for (uint64_t line = 0; shard.token_bytes() < 4 * kMiB; ++line) {
        shard.add(random_bytes(2 * dice.between(1, 1500), dice.between(0, 1U << 30U)), {0, line});
      }
      manifest.shards.push_back(shard.finish());
    }
    (place / kManifestName).write(encode_manifest(manifest));
  }

  Recipe recipe(bool is_remote, uint32_t epochs = 1) const {
    const auto place = [&](const char* name) {
      return is_remote ? far(folder / name) : (folder / name).key;
    };
    return {.shuffle = {.block_tokens = 131'072, .window_blocks = 2},
            .curriculum = {.seq_len = 1024,
                           .global_batch = 4,
                           .sources = {{"a", {3, epochs}}, {"b", {1, epochs}}}},
            .paths = {{"a", place("a")}, {"b", place("b")}}};
  }

  // Each call is like another process.
  std::function<Opener()> through(const std::string& name, uint64_t size,
                                  Eviction eviction = Eviction::kPlanned) const {
    return [traffic = traffic,
            options = CacheOptions{
                .dir = (folder / name).key, .disk_bytes = size, .eviction = eviction}] {
      return with_cache(remote_opener(traffic), std::make_shared<HostCache>(options));
    };
  }

  static std::vector<uint64_t> digests(Loader& loader, size_t steps = kNever) {
    std::vector<uint64_t> result;
    while (result.size() < steps) {
      const std::optional<Batch> batch = loader.next();
      if (!batch) break;
      result.push_back(hash_bytes({batch->buffer.get(), batch->bytes()}));
    }
    return result;
  }

  std::vector<uint64_t> local_digests(size_t steps) const {
    Loader loader(through("unused", 0), recipe(false), {});
    return digests(loader, steps);
  }

  static void wait_until(const std::function<bool()>& is_done) {
    for (const auto start = Clock::now(); !is_done() && since(start) < std::chrono::minutes(1);) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  static constexpr double kTokenBytes = 16.0 * kMiB;
  Scratch folder;
  std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>();
};

TEST_F(Streaming, BatchesEqualALocalRunsWhateverTheRoom) {
  for (uint64_t seed = 0; seed < seeds(24); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Recipe local = recipe(false, 2);
    local.shuffle.seed = seed;
    local.shuffle.packing = dice.pick({Packing::kBestFit, Packing::kConcat, Packing::kWhole});
    local.shuffle.block_tokens = dice.pick({4096, 131'072, 0});
    local.curriculum.global_batch = dice.pick({4, 64});
    Recipe remote = local;
    remote.paths["a"] = far(folder / "a");
    if (dice.one_in(2)) remote.paths["b"] = far(folder / "b");
    const LoaderOptions options{.rank = static_cast<uint32_t>(dice.between(0, 1)),
                                .world_size = 2,
                                .threads = static_cast<unsigned>(dice.between(1, 3)),
                                .memory_bytes = dice.pick({kMiB / 2, 4 * kMiB, 512 * kMiB})};
    const auto opener = through("cache", dice.pick({0 * kMiB, kMiB, 6 * kMiB, 64 * kMiB}),
                                dice.pick({Eviction::kPlanned, Eviction::kLru, Eviction::kTtl}));
    Loader expected(opener, local, options);
    Loader actual(opener, remote, options);
    const uint64_t step = dice.between(0, expected.steps().value_or(0));
    expected.seek(step);
    actual.seek(step);
    const size_t steps = 2000 / local.curriculum.global_batch;
    ASSERT_EQ(digests(actual, steps), digests(expected, steps));
  }
}

TEST_F(Streaming, FetchesAheadWithoutBeingAskedAndOnlyOnce) {
  Loader loader(through("cache", 64 * kMiB), recipe(true), {});
  loader.next();
  wait_until([&] { return traffic->token_bytes >= 16 * kMiB; });
  EXPECT_GE(traffic->token_bytes, 16 * kMiB);
  EXPECT_GT(digests(loader).size(), 2000);
  EXPECT_LT(static_cast<double>(traffic->token_bytes), 1.01 * kTokenBytes);
  EXPECT_LT(traffic->reads, 200);

  const uint64_t fetched = traffic->bytes;
  Loader again(through("cache", 64 * kMiB), recipe(true), {});
  digests(again);
  EXPECT_EQ(traffic->bytes, fetched);
}

TEST_F(Streaming, AShortRunFetchesOnlyItsRows) {
  Recipe two_steps = recipe(true);
  two_steps.steps = 2;
  Loader loader(through("cache", 64 * kMiB), two_steps, {});
  EXPECT_EQ(digests(loader), local_digests(2));
  EXPECT_LT(traffic->token_bytes, 512 * kKiB);
}

TEST_F(Streaming, ALightSourceIsSoonFetchedInWholeBlocks) {
  Recipe mixed = recipe(true, 0);
  mixed.shuffle.window_blocks = 8;
  mixed.paths["a"] = (folder / "a").key;
  mixed.curriculum.sources["a"] = {400, 0};
  Loader loader(through("cache", 64 * kMiB), mixed, {});
  wait_until([&] { return !digests(loader, 100).empty() && traffic->token_bytes >= 4 * kMiB; });
  EXPECT_LT(traffic->reads, 150);
}

TEST_F(Streaming, AHostFetchesOnlyItsRanksWindows) {
  for (uint32_t rank = 0; rank < 2; ++rank) {
    Loader loader(through("cache" + std::to_string(rank), 64 * kMiB), recipe(true),
                  {.rank = rank, .world_size = 2});
    digests(loader);
  }
  EXPECT_LT(static_cast<double>(traffic->token_bytes), 1.25 * kTokenBytes);
}

TEST_F(Streaming, BytesDamagedOnTheWayAreFetchedAgain) {
  for (const std::string suffix : {".bin", ".idx", ".sum", ".json"}) {
    const auto is_spent = std::make_shared<std::atomic<bool>>(false);
    traffic->hook = [=](const std::string& key, std::span<char> bytes) {
      if (key.ends_with(suffix) && !is_spent->exchange(true)) std::ranges::fill(bytes, 'x');
    };
    Loader loader(through("cache" + suffix, 64 * kMiB), recipe(true), {});
    EXPECT_EQ(digests(loader), local_digests(kNever)) << suffix;
    EXPECT_TRUE(*is_spent);
  }
}

TEST_F(Streaming, DamageAtTheOriginIsAnError) {
  flip_bit(folder / "a/shard-00001.bin", kMiB);
  Loader loader(through("cache", 64 * kMiB), recipe(true), {});
  EXPECT_TRUE(fails([&] { digests(loader); }, Code::kCorrupt, "shard-00001.bin"));
}

TEST_F(Streaming, AMissingShardIsFoundAtTheStart) {
  (folder / "a/shard-00002.bin").remove();
  EXPECT_TRUE(fails([&] { Loader(through("cache", kMiB), recipe(true), {}); }, Code::kNotFound,
                    "shard-00002.bin"));
}

TEST_F(Streaming, AFailedStepCanBeTriedAgain) {
  std::atomic<bool> is_down = false;
  traffic->hook = [&is_down](const std::string&, std::span<char>) {
    if (is_down) throw Error(Code::kIo, "down");
  };
  Loader loader(through("cache", 64 * kMiB), recipe(true), {});
  is_down = true;
  EXPECT_TRUE(fails([&] { loader.next(); }, Code::kIo, "down"));
  is_down = false;
  EXPECT_EQ(digests(loader, 300), local_digests(300));
}

TEST_F(Streaming, StopsInTheMiddleOfAnOutage) {
  std::atomic<bool> is_down = false;
  std::atomic<int> stuck = 0;
  traffic->hook = [&](const std::string&, std::span<char>) {
    if (!is_down) return;
    ++stuck;
    sleep_interruptibly(std::chrono::hours(1));
  };
  Loader loader(through("cache", 64 * kMiB), recipe(true), {});
  is_down = true;
  wait_until([&] { return !loader.wait(std::chrono::milliseconds(1)) && stuck > 0; });
  loader.pause();
  is_down = false;
  EXPECT_EQ(digests(loader, 5), local_digests(5));
}

TEST_F(Streaming, ARunningJobsPagesOutliveAStrangersScan) {
  (folder / "junk").write(random_bytes(24 * kMiB, 3));
  for (const Eviction eviction : {Eviction::kPlanned, Eviction::kLru}) {
    std::filesystem::remove_all((folder / "cache").key);
    const auto opener = through("cache", 20 * kMiB, eviction);
    Loader loader(opener, recipe(true), {.memory_bytes = 2 * kMiB});
    warm_place(opener(), far(folder / "b"), [](uint64_t, uint64_t) {});
    loader.next();
    Forecasts forecasts((folder / "cache/pages-1").key);
    wait_until([&] {
      std::vector<float> seconds(256, INFINITY);
      forecasts.refresh();
      forecasts.lower_to_next_use(object_name("", far(folder / "b/shard-00000.bin")), 0, seconds);
      return eviction == Eviction::kLru ||
             std::ranges::count_if(seconds, [](float wait) { return wait < kBeyondSight; }) > 224;
    });
    opener()(far(folder / "junk")).open()->fetch({0, 24 * kMiB});
    const Warmed again = warm_place(opener(), far(folder / "b"), [](uint64_t, uint64_t) {});
    EXPECT_EQ(again.fetched_bytes < again.bytes / 4, eviction == Eviction::kPlanned)
        << again.fetched_bytes;
  }
}

TEST_F(Streaming, WarmedStepsNeedNoFetch) {
  Recipe some = recipe(true);
  some.steps = 700;
  for (const uint64_t first : {695, 300}) {
    const auto opener = through("cache" + std::to_string(first), 64 * kMiB);
    Explainer run(OpenRecipe(opener(), some), std::nullopt);
    traffic->bytes = 0;
    const Warmed warmed = warm_run(run, {first, kNever}, {{1, 2}, 2}, [](uint64_t, uint64_t) {});
    EXPECT_EQ(warmed.steps, (Interval{first, 700}));
    const uint64_t fetched = traffic->bytes;
    EXPECT_LT(fetched, 6 * kMiB);
    Loader loader(opener, some, {.rank = 1, .world_size = 2});
    loader.seek(first);
    EXPECT_EQ(digests(loader).size(), 700 - first);
    EXPECT_EQ(traffic->bytes, fetched);
  }
}

}  // namespace
}  // namespace headrace
