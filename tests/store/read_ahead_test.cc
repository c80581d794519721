#include "store/read_ahead.h"

#include <gtest/gtest.h>

#include <atomic>

#include "base/workers.h"
#include "store/glob.h"
#include "support/dice.h"
#include "support/fake_server.h"
#include "support/files.h"

namespace headrace {
namespace {

class ReadingAhead : public testing::Test {
 protected:
  ReadingAhead() { file.write(bytes); }

  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>();
  Place file = server->at("file");
  std::string bytes = random_bytes((6 * kMiB) + 17, 1);
};

TEST_F(ReadingAhead, AnyMixOfRunsAndJumpsGivesTheFilesBytes) {
  for (uint64_t seed = 0; seed < seeds(12); ++seed) {
    const ReadAhead ahead({.budget_bytes = Dice(seed).pick({0 * kMiB, kMiB, 64 * kMiB})});
    const auto reader = ahead.wrap(file.open());
    parallel_for(3, 3, [&](size_t thread) {
      Dice dice((3 * seed) + thread);
      uint64_t at = 0;
      for (int i = 0; i < 100; ++i) {
        if (dice.one_in(10)) at = dice.between(0, bytes.size());
        if (dice.one_in(5)) at -= std::min(at, dice.between(0, 5000));
        const uint64_t size =
            std::min(dice.between(0, 1U << dice.between(0, 20)), bytes.size() - at);
        if (dice.one_in(20)) reader->will_need({at, at + kMiB});
        if (dice.one_in(50)) reader->forget({at, at + size});
        ASSERT_TRUE(read_range(*reader, {at, at + size}) == bytes.substr(at, size)) << seed;
        at += size;
      }
    });
  }
}

TEST_F(ReadingAhead, SmallReadsInARowBecomeFewRequestsAndAJumpOnlyOne) {
  std::atomic<int> requests = 0;
  server->fault = [&](std::string_view, const std::string&) { ++requests; };
  const auto reader = ReadAhead().wrap(file.open());
  for (uint64_t at = 0; at < 6 * kMiB; at += 4096) read_range(*reader, {at, at + 4096});
  EXPECT_LE(requests.exchange(0), 25);
  const auto jumping = ReadAhead().wrap(file.open());
  for (uint64_t at = 0; at < 6 * kMiB; at += kMiB) read_range(*jumping, {at, at + 4096});
  EXPECT_EQ(requests, 6);
}

TEST_F(ReadingAhead, HundredsOfOpenFilesShareOneBudget) {
  const ReadAhead ahead({.budget_bytes = 8 * kMiB});
  std::vector<std::shared_ptr<Reader>> readers(400);
  for (auto& reader : readers) reader = ahead.wrap(file.open());
  uint64_t most = 0;
  for (uint64_t at = 0; at < kMiB; at += 128 * kKiB) {
    for (const auto& reader : readers) {
      ASSERT_TRUE(read_range(*reader, {at, at + (128 * kKiB)}) == bytes.substr(at, 128 * kKiB));
      most = std::max(most, ahead.held_bytes());
    }
  }
  EXPECT_GT(most, 4 * kMiB);
  EXPECT_LE(most, 8 * kMiB);
  readers.clear();
  for (int i = 0; i < 1000 && ahead.held_bytes() > 0; ++i) sleep_interruptibly(kInterruptInterval);
  EXPECT_EQ(ahead.held_bytes(), 0);
}

TEST_F(ReadingAhead, AFailureReachesTheReaderAndTheNextReadTriesAgain) {
  std::atomic<bool> is_down = true;
  server->fault = [&](std::string_view, const std::string& key) {
    if (is_down) throw Error(Code::kIo, "{}: is down", key);
  };
  const auto reader = ReadAhead().wrap(file.open());
  EXPECT_TRUE(fails([&] { read_range(*reader, {0, kMiB}); }, Code::kIo, "is down"));
  is_down = false;
  EXPECT_TRUE(read_range(*reader, {0, kMiB}) == bytes.substr(0, kMiB));
}

TEST_F(ReadingAhead, AnInterruptEndsTheWaitAndTheFetches) {
  std::atomic<int> waiting = 0;
  server->fault = [&](std::string_view, const std::string&) {
    ++waiting;
    sleep_interruptibly(std::chrono::hours(1));
  };
  const Interruptible once_stuck([&] {
    if (waiting > 0) throw Error(Code::kCancelled, "stopped");
  });
  EXPECT_TRUE(
      fails([&] { read_range(*ReadAhead().wrap(file.open()), {0, kMiB}); }, Code::kCancelled));
}

TEST(RemotePatterns, FindWhatLocalOnesDoInFewRequests) {
  const Scratch folder;
  const auto server = std::make_shared<FakeServer>();
  for (int i = 0; i < 200; ++i) {
    const std::string name =
        fmt::format("{}/{}/{}.{}", i % 3 == 0 ? ".h" : "a", i % 20, i, i % 7 == 0 ? "md" : "txt");
    (folder / name).write("");
    server->at(name).write("");
  }
  std::atomic<int> requests = 0;
  server->fault = [&](std::string_view, const std::string&) { ++requests; };
  const auto names = [](const Place& root, const char* pattern) {
    std::string found;
    for (const ObjectInfo& file : find_files(root / pattern))
      found += file.key.substr(root.key.size());
    return found;
  };
  for (const auto& [pattern, most] : {std::pair("a", 2),
                                      {"**/*.md", 2},
                                      {"*", 3},
                                      {"*/7/*", 3},
                                      {"a/1?/*.txt", 12},
                                      {"**/7/7.md", 2},
                                      {".h/**", 2}}) {
    const std::string expected = names(folder.place(), pattern);
    EXPECT_NE(expected, "") << pattern;
    EXPECT_EQ(names(server->at("x").parent(), pattern), expected) << pattern;
    EXPECT_LE(requests.exchange(0), most) << pattern;
  }
}

}  // namespace
}  // namespace headrace
