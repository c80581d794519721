#include "volume/pools/layout_change.h"

#include <gtest/gtest.h>

#include "open/opener.h"
#include "support/dice.h"
#include "support/files.h"
#include "volume/pools/placement.h"
#include "volume/pools/rules.h"

namespace headrace::volume {
namespace {

Layout from_toml(std::string_view text, const Layout& before = {}) {
  return with_wishes(before, read_wishes(text, "p.toml"), make_opener());
}

Layout from_flags(std::initializer_list<std::string_view> flags, const Layout& before = {}) {
  Wishes wishes;
  for (const std::string_view flag : flags) wishes.named_pools.push_back(parse_pool(flag));
  return with_wishes(before, wishes, make_opener());
}

// With so many hosts in each zone, and two members on each.
std::string zoned(std::string_view scheme, std::string_view survives,
                  const std::vector<uint64_t>& zones) {
  std::string text =
      fmt::format("[[pools]]\nname = 'p'\nscheme = '{}'\nsurvives = '{}'\n", scheme, survives);
  for (size_t zone = 0; zone < zones.size(); ++zone) {
    for (size_t disk = 0; disk < 2 * zones[zone]; ++disk)
      text +=
          fmt::format("[[pools.members]]\nplace = '/{0}/{1}'\nzone = 'z{0}'\nhost = 'h{0}-{2}'\n",
                      zone, disk, disk / 2);
  }
  return text;
}

const auto any = [](const MemberSpec&) { return true; };

TEST(Layout, OnePlaceIsStoredAsThatPlace) {
  EXPECT_EQ(from_flags({"/a,b=c"}).encode(), "/a,b=c");
  EXPECT_EQ(Layout::decode("/a").encode(), "/a");
  const std::string text = from_flags({"replicas:2:/a,/b", "cold=Erasure:2+1:/c,/d,/e"}).encode();
  EXPECT_EQ(Layout::decode(text).encode(), text);
  EXPECT_EQ(Layout::decode(text).summary(),
            "hot=replicas:2 on 2 members, cold=erasure:2+1 on 3 members");
  EXPECT_TRUE(fails([] { Layout::decode(R"({"version": 2})"); }, Code::kUnsupported));
}

TEST(Layout, RefusesWhatCannotBeKept) {
  for (const auto& [flag, words] : std::map<std::string_view, std::string_view>{
           {"replicas:3:/a,/b", "needs 3 members"},
           {"replicas:4:/a,/b,/c,/d", "from 1 to 3"},
           {"erasure:4:/a", "K+M"},
           {"erasure:2+0:/a,/b", "K+M"},
           {"replicas:2:/a,/a/", "twice"},
           {"replicas:2:/a,/a/b", "lies in"},
           {"replicas:2:/a,,/b", "names no place"},
           {"replicas:2", "names no place"},
           {"Hot!=/a", "needs a name"},
           {"replicas:2:/a,headrace://v", "in a volume"}}) {
    EXPECT_TRUE(fails([&flag = flag] { from_flags({flag}); }, Code::kUsage, words)) << flag;
  }
  EXPECT_TRUE(
      fails([] { from_toml(zoned("erasure:4+2", "zone", {3, 3})); }, Code::kUsage, "room for 4"));
  EXPECT_TRUE(fails([] { from_toml(zoned("erasure:4+1", "host", {2, 2})); }, Code::kUsage,
                    "survive a host"));
  EXPECT_TRUE(
      fails([] { from_toml(zoned("replicas:1", "zone", {1, 1})); }, Code::kUsage, "one copy"));
  for (const char* condition : {"older_than = 7", "path = ''", "fuller_than = 0", "path = './a'"}) {
    EXPECT_TRUE(fails([&] { from_toml(fmt::format("[[rules]]\nto = 'x'\n{}", condition)); },
                      Code::kInvalid))
        << condition;
  }
  const Layout two = from_flags({"replicas:2:/a,/b"});
  EXPECT_TRUE(fails([&] { with_state(two, "/a", MemberState::kDraining, make_opener()); },
                    Code::kUsage, "would have 1"));
  EXPECT_TRUE(
      fails([&] { from_toml("[[rules]]\nto = 'x'\npath = 'a'", two); }, Code::kUsage, "no pool"));
  EXPECT_TRUE(
      fails([&] { from_toml("[[rules]]\nto = 'x'\nolder = 1", two); }, Code::kInvalid, "p.toml:3"));
}

TEST(Layout, WhatIsLeftOutDrainsAndIdsStay) {
  const Layout before = from_flags({"replicas:2:/a,/b", "cold=/c"});
  const Layout after =
      from_toml("[[pools]]\nname = 'hot'\nscheme = 'replicas:2'\nmembers = ['/d', '/b']", before);
  std::string text;
  for (const MemberSpec* member : after.members())
    text += fmt::format("{}{} {};", member->id, member->place, name_of(member->state));
  EXPECT_EQ(text, "3/d active;1/b active;0/a draining;2/c draining;");
}

TEST(Placement, KeepsEveryClaimThatIsAccepted) {
  size_t accepted = 0;
  for (uint64_t seed = 0; seed < seeds(200); ++seed) {
    Dice dice(seed);
    std::vector<uint64_t> zones(dice.between(1, 4));
    for (uint64_t& hosts : zones) hosts = dice.between(1, 4);
    const std::string_view claim = dice.pick({"zone", "host"});
    Layout layout;
    try {
      layout = from_toml(zoned(
          dice.pick({"replicas:2", "replicas:3", "erasure:4+2", "erasure:3+1", "erasure:6+3"}),
          claim, zones));
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    const PoolSpec& pool = layout.pools[0];
    for (Id object = 0; object < 20; ++object) {
      std::map<std::string, unsigned> counts;
      const std::vector<MemberId> chosen = choose_members(pool, object, pool.scheme.shards(), any);
      ASSERT_EQ(std::set(chosen.begin(), chosen.end()).size(), pool.scheme.shards());
      for (const MemberId id : chosen)
        ASSERT_LE(++counts[claim == "zone" ? pool.find(id)->zone : pool.find(id)->host],
                  pool.scheme.parity)
            << "seed " << seed;
    }
  }
  EXPECT_GT(accepted, 60);
}

TEST(Placement, FollowsWeightsAndMovesLittle) {
  const Layout before = from_flags({"replicas:1:/a,/b,/c"});
  const Layout after = with_member(before, "hot", {.place = "/d", .weight = 2}, make_opener());
  size_t moved = 0;
  for (Id object = 0; object < 5000; ++object) {
    const MemberId now = choose_members(after.pools[0], object, 1, any)[0];
    if (now == choose_members(before.pools[0], object, 1, any)[0]) continue;
    ASSERT_EQ(now, 3);
    ++moved;
  }
  EXPECT_NEAR(static_cast<double>(moved), 2000, 150);
}

TEST(Placement, TextsAreExact) {
  for (const char* text : {"", "@h:/c", "1+0 3", "2+2 0 - a:5f_7 b"})
    EXPECT_EQ(Placement::decode(text).encode(), text);
  for (const char* text :
       {"x", "2+1 0 1", "0+1 1", "1+0 0", "1+0 1 ", "1+0 01", "ff+1 1", "1+0 1:5"})
    EXPECT_TRUE(fails([&] { Placement::decode(text); }, Code::kCorrupt)) << text;
  const Object object{.id = 0x12345, .location = "1/12345.9"};
  EXPECT_EQ(Placement::decode("2+2 0 - a:5f_7 b").name_of(object, 2).text(), "1/12345.5f.2-2_7");
  EXPECT_EQ(Placement::decode("1+1 0 1").name_of(object, 1).text(), object.location);
  for (const char* name :
       {"0/12345.9", "1/12345", "1/12345.9.1-0", "1/12345.9_0", "1/12345.9.bak", "tenure"})
    EXPECT_FALSE(ShardName::parse(name)) << name;
}

// With a few bytes replaced, dropped or doubled.
std::string garbled(std::string text, Dice& dice) {
  for (uint64_t left = dice.between(1, 3); left > 0; --left) {
    const size_t at = dice.between(0, text.size() - 1);
    const char other = text[dice.between(0, text.size() - 1)];
    text.replace(at, dice.between(0, 1), dice.between(0, 2), dice.pick({other, '0', '9', '-'}));
  }
  return text;
}

// What it takes of garbled texts must be stored alike, and anything else be refused with an Error.
template <typename Stored>
void expect_sound_decoding(const std::string& sample) {
  size_t taken = 0;
  for (uint64_t seed = 0; seed < seeds(2000); ++seed) {
    Dice dice(seed);
    std::string once;
    try {
      once = Stored::decode(garbled(sample, dice)).encode();
    } catch (const Error&) {
      continue;
    }
    ++taken;
    ASSERT_EQ(Stored::decode(once).encode(), once) << seed;
  }
  EXPECT_GT(taken, 0);
  EXPECT_LT(taken, seeds(2000));
}

TEST(Layout, GarbledTextsAreRefusedOrStable) {
  expect_sound_decoding<Layout>(from_toml(zoned("erasure:2+1", "zone", {1, 1, 1})).encode());
  expect_sound_decoding<Placement>(
      Placement{{2, 2}, {Holding{1}, std::nullopt, Holding{20, 3, 5}, Holding{7}}}.encode());
}

TEST(Rules, PatternsMatchFilesAndWhatIsBelowDirectories) {
  for (const char* pattern : {"runs", "/runs/", "runs/*/step-?", "**/*.pt", "runs/**/a/**", "**"})
    EXPECT_TRUE(matches(pattern, "runs/a/step-1/w.pt")) << pattern;
  for (const char* pattern : {"run", "*.pt", "runs/step-1", "runs/a/step-1/w.pt/x", "**/b"})
    EXPECT_FALSE(matches(pattern, "runs/a/step-1/w.pt")) << pattern;
}

}  // namespace
}  // namespace headrace::volume
