// It runs on SQLite, or on the URL in HEADRACE_TEST_DATABASE.
#include "node/roster.h"

#include "base/settings.h"
#include "node/catalog.h"
#include "support/dice.h"
#include "support/files.h"

namespace headrace::node {
namespace {

using namespace std::chrono_literals;

class Roster : public testing::Test {
 protected:
  Roster() { change("DELETE FROM nodes WHERE id <> $1", ""); }

  static cluster::Member member(uint64_t number, int64_t started_ms = 1) {
    return {.id = fmt::format("n{}", number),
            .url = parse_url(fmt::format("http://n{}:7400", number)).value_or(Url()),
            .zone = number < 3 ? "small" : "large",
            .started_ms = started_ms,
            .origins = {{"s3://b"}}};
  }
  void beat(const std::vector<cluster::Member>& members) const {
    catalog.write([&](db::Transaction& t) {
      for (const auto& one : members) write_heartbeat(t, one, "{}", {{{"path", {{"job", 1e6}}}}});
    });
  }
  void change(std::string_view statement, const std::string& id) const {
    catalog.write([&](db::Transaction& t) { t.execute(statement, {id}); });
  }
  void beat_first(uint64_t count) const {
    std::vector<cluster::Member> members(count);
    for (uint64_t number = 0; number < count; ++number) members[number] = member(number);
    beat(members);
  }

  Scratch scratch;
  Catalog catalog{environment("HEADRACE_TEST_DATABASE").value_or((scratch / "catalog.db").key)};
};

TEST_F(Roster, FollowsJoinsRestartsDrainsDeathsAndDepartures) {
  Dice dice(1);
  std::map<std::string, cluster::Member> listed;
  std::set<std::string> silent;
  Snapshot known;
  for (int64_t turn = 0; turn < 150; ++turn) {
    const cluster::Member fresh = member(dice.between(0, 11), turn);
    const auto found = listed.find(fresh.id);
    const uint64_t what = found == listed.end() ? 0 : dice.between(0, 4);
    if (what == 0) {
      catalog.write([&](db::Transaction& t) { enlist(t, fresh); });
      listed[fresh.id] = fresh;
    }
    if (what <= 1) beat({listed[fresh.id]}), silent.erase(fresh.id);
    if (what == 2)
      change("UPDATE nodes SET seen_ms = 0 WHERE id = $1", *silent.insert(fresh.id).first);
    if (what == 3) change("DELETE FROM nodes WHERE id = $1", fresh.id), listed.erase(found);
    if (what == 4) {
      change("UPDATE nodes SET draining = 1 WHERE id = $1", fresh.id);
      found->second.is_draining = true;
    }
    if (dice.one_in(3)) continue;
    std::vector<cluster::Member> living;
    for (const auto& [id, one] : listed) {
      if (!silent.contains(id)) living.push_back(one);
    }
    known = catalog.load(known, 1h, true);
    ASSERT_EQ(known.view->stamp(), cluster::View(living).stamp()) << turn;
    ASSERT_EQ(catalog.load(known, 1h, true).view, known.view) << "it was read again";
  }
}

TEST_F(Roster, KeepsTheSilentOnlyWhileItIsUnsteady) {
  beat_first(2);
  const Snapshot before = catalog.load({}, 1h, true);
  change("UPDATE nodes SET seen_ms = 0 WHERE id = $1", "n1");
  const Snapshot unsteady = catalog.load(before, 1h, false);
  EXPECT_EQ(unsteady.view->members().size(), 2);
  EXPECT_EQ(catalog.load(unsteady, 1h, true).view->members().size(), 1);
  EXPECT_EQ(catalog.load({}, 1h, false).view->members().size(), 1);
}

TEST_F(Roster, ANewProcessReplacesTheOneAtItsAddress) {
  beat_first(2);
  cluster::Member heir = member(0);
  heir.id = "heir";
  catalog.write([&](db::Transaction& t) { enlist(t, heir); });
  const Snapshot known = catalog.load({}, 1h, true);
  ASSERT_EQ(known.view->members().size(), 1);
  EXPECT_EQ(known.view->members()[0].id, "n1");
}

TEST_F(Roster, GivesASampleOfALargeZonesTrafficAndAllOfASmallOnes) {
  beat_first(1000);
  const Snapshot first = catalog.load({}, 1h, true);
  ASSERT_EQ(first.view->members().size(), 1000);
  EXPECT_EQ(catalog.load(first, 1h, true, member(0)).traffic.size(), 3);
  const Snapshot known = catalog.load(first, 1h, true, member(500));
  EXPECT_TRUE(known.traffic.contains("n500"));
  EXPECT_NEAR(static_cast<double>(known.traffic.size()), 250, 50);
}

TEST(Heartbeats, ThinOutInALargeClusterButLeaveRoomToMissSome) {
  EXPECT_EQ(between_heartbeats(8, 10s), 500ms);
  EXPECT_EQ(between_heartbeats(2000, 10s), 2s);
  EXPECT_EQ(between_heartbeats(20'000, 10s), 2500ms);
}

}  // namespace
}  // namespace headrace::node
