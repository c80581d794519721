#include <gtest/gtest.h>

#include <atomic>

#include "base/buffer_pool.h"
#include "base/checksum.h"
#include "base/pipeline.h"
#include "base/text.h"
#include "support/files.h"

namespace headrace {
namespace {

TEST(Checksum, MatchesPublishedValues) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283U);
  EXPECT_EQ(digest_of(""), "99aa06d3014798d86001c324468d497f");
}

TEST(Text, ReadsAndWritesSizes) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("64k"), 64 * kKiB);
  EXPECT_EQ(parse_size("1.5 GiB"), 1536 * kMiB);
  EXPECT_EQ(parse_size("2MB"), 2'000'000U);
  for (const char* bad : {"", "-1", "nan", "inf", "k", "5 parsecs", "99999999999t"}) {
    EXPECT_TRUE(fails([&] { parse_size(bad); }, Code::kUsage)) << bad;
  }
  EXPECT_EQ(format_size(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(format_count(1'234'567), "1,234,567");
}

TEST(Text, KeepsControlCharactersOutOfMessages) {
  EXPECT_EQ(quote("a\x1b[2J\n"), "'a\\x1b[2J\\x0a'");
}

TEST(Json, RefusesDeepNesting) {
  EXPECT_TRUE(fails([] { Field::parse(std::string(100'000, '['), "f", Code::kInvalid); },
                    Code::kInvalid, "deep"));
  EXPECT_EQ(
      Field::parse("\"\\\"" + std::string(100, '[') + "\"", "f", Code::kInvalid).text().size(),
      101U);
}

TEST(BufferPool, ReusesOnlyWhatNobodyHolds) {
  Buffer survivor;
  {
    BufferPool pool(kMiB);
    survivor = pool.acquire(1000);
    const char* returned = pool.acquire(1000).get();
    EXPECT_NE(returned, survivor.get());
    EXPECT_EQ(pool.acquire(1001).get(), returned);
    EXPECT_EQ(pool.held_bytes(), 1024U);
  }
  *survivor = 1;
}

TEST(BufferPool, KeepsAWaveUpToItsLimit) {
  BufferPool pool(kMiB, 4 * kMiB);
  const auto wave = [&pool](size_t count, size_t bytes) {
    std::vector<Buffer> held(count);
    for (Buffer& buffer : held) buffer = pool.acquire(bytes);
    return pool.idle_bytes();
  };
  wave(3, kMiB);
  EXPECT_EQ(pool.idle_bytes(), 3 * kMiB);
  wave(8, kMiB);
  EXPECT_EQ(pool.idle_bytes(), 5 * kMiB);
  // What a wave of another size cannot use makes room for it.
  EXPECT_EQ(wave(8, kMiB / 2), kMiB);
}

TEST(Pipeline, KeepsOrderAndItsDepthAndThrowsInTurn) {
  std::atomic<int> made = 0;
  Pipeline<int> pipeline(
      [&]() -> Pipeline<int>::Job {
        return [number = made++] {
          std::this_thread::sleep_for(std::chrono::microseconds(number * 7 % 200));
          if (number == 500) throw Error(Code::kIo, "the 500th");
          return number;
        };
      },
      4, 6);
  for (int expected = 0; expected < 500; ++expected) {
    ASSERT_LE(made, expected + 6);
    if (expected % 3 == 0) pipeline.help();
    ASSERT_EQ(pipeline.take([] {}), expected);
  }
  EXPECT_TRUE(fails([&] { pipeline.take([] {}); }, Code::kIo, "500th"));
  EXPECT_EQ(pipeline.take([] {}), std::nullopt);
}

}  // namespace
}  // namespace headrace
