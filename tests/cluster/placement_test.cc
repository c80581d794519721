#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "cluster/prefix.h"
#include "cluster/settings.h"
#include "cluster/view.h"
#include "support/dice.h"
#include "support/files.h"

namespace headrace::cluster {
namespace {

constexpr uint64_t kBlocks = 20'000;

std::vector<Member> members(size_t count) {
  std::vector<Member> all(count);
  for (size_t i = 0; i < count; ++i)
    all[i] = {.id = fmt::format("n{}", i), .zone = "a", .origins = {{"s3://b"}}};
  return all;
}

std::vector<std::string> owners(const View& view, uint64_t block, size_t copies) {
  std::vector<std::string> ids;
  for (const Member* member : view.pool_of("s3://b/x")->rank("a", block / 100, block % 100, copies))
    ids.push_back(member->id);
  return ids;
}

TEST(Placement, ANodeThatComesOrGoesMovesOnlyItsShare) {
  for (const size_t count : {1, 2, 8, 50}) {
    const View before(members(count));
    const View after(members(count + 1));
    uint64_t moved = 0;
    for (uint64_t block = 0; block < kBlocks; ++block) {
      std::vector<std::string> now = owners(after, block, 4);
      moved += now[0] == fmt::format("n{}", count) ? 1 : 0;
      std::erase(now, fmt::format("n{}", count));
      ASSERT_EQ(now, owners(before, block, now.size()));
    }
    const double share = static_cast<double>(kBlocks) / static_cast<double>(count + 1);
    EXPECT_NEAR(static_cast<double>(moved), share, 0.15 * share);
  }
}

TEST(Placement, FollowsWeightsZonesOriginsAndDraining) {
  std::vector<Member> all = members(5);
  all[0].weight = 3;
  all[2].zone = "b";
  all[3].is_draining = true;
  all[4].origins = {{"s3://b/inner"}};
  const View view(all);
  std::map<std::string, double> shares;
  for (uint64_t block = 0; block < kBlocks; ++block)
    shares[owners(view, block, 1)[0]] += 1.0 / kBlocks;
  EXPECT_EQ(shares.size(), 2);
  EXPECT_NEAR(shares["n0"], 0.75, 0.02);
  EXPECT_EQ(view.pool_of("s3://b/inner/x")->size_of("a"), 3);
  EXPECT_EQ(view.pool_of("s3://bb/x"), nullptr);
}

TEST(Placement, TheBestFewAndOneNodesRankAgreeWithTheWholeRace) {
  for (uint64_t seed = 0; seed < seeds(20); ++seed) {
    Dice dice(seed);
    std::vector<Member> all = members(dice.between(1, 300));
    for (Member& member : all) {
      member.weight = dice.pick({0.001, 1.0, 1.0, 1.0, 3.5, 1000.0});
      member.is_draining = dice.one_in(10);
      if (dice.one_in(10)) member.zone = "b";
      if (&member != all.data() && dice.one_in(10)) member.origins = {{"s3://other"}};
    }
    const View view(all);
    const View::Pool& pool = *view.pool_of("s3://b/x");
    for (uint64_t index = 0; index < 10; ++index) {
      const size_t count = dice.between(0, 70);
      Members best = pool.rank("a", seed, index, kNever);
      ASSERT_EQ(best.size(), pool.size_of("a"));
      best.resize(std::min(count, best.size()));
      ASSERT_EQ(pool.rank("a", seed, index, count), best);
      for (const Member& member : view.members()) {
        if (member.zone != "a") continue;
        const auto found = std::ranges::find(best, &member);
        ASSERT_EQ(pool.rank_of(&member, seed, index, count),
                  found == best.end() ? std::nullopt : std::optional<size_t>(found - best.begin()));
      }
    }
  }
}

// Clients and nodes of different releases must agree, or every read takes two hops.
TEST(Placement, IsTheSameInEveryRelease) {
  const View view(members(8));
  std::string firsts;
  for (uint64_t block = 90; block < 110; ++block) firsts += owners(view, block, 1)[0].substr(1);
  EXPECT_EQ(firsts, "65736045065226126110");
}

TEST(Prefix, CoversWholeNamesOnly) {
  EXPECT_TRUE(covers("s3://b/a", "s3://b/a"));
  EXPECT_TRUE(covers("s3://b/a?profile=p", "s3://b/a/c?profile=p"));
  EXPECT_TRUE(covers("/", "/etc"));
  EXPECT_FALSE(covers("/", "s3://b"));
  EXPECT_FALSE(covers("s3://b/a", "s3://b/ab"));
  EXPECT_FALSE(covers("s3://b/a", "s3://b/a/c?profile=p"));
  for (const char* place : {"/a/../b", "/a/./b", "/a//b", "/a/", "a", "", "s3://b/..", "s3:///x",
                            "webhdfs://h/.reserved/.inodes/7"}) {
    EXPECT_FALSE(is_clean(place)) << place;
  }
  EXPECT_TRUE(is_clean("/a/..b/.c"));
}

TEST(ClusterSettings, TakeListsAsPeopleTypeThem) {
  const ClientOptions options = resolve({.nodes = " node1:7400, HTTPS://Node2:1/ ,"});
  ASSERT_EQ(options.nodes.size(), 2);
  EXPECT_EQ(options.nodes[0].origin(), "http://node1:7400");
  EXPECT_EQ(options.nodes[1].origin(), "https://node2:1");
  EXPECT_TRUE(resolve({.nodes = "None"}).nodes.empty());
  EXPECT_TRUE(
      fails([] { resolve({.nodes = "http://user:secret@node"}); }, Code::kUsage, "not 'node'"));
}

}  // namespace
}  // namespace headrace::cluster
