#include "volume/quota_changes.h"

#include <thread>

#include "support/dice.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

class VolumeQuotaChanges : public UpkeepTest {
 protected:
  VolumeQuotaChanges() {
    for (int number = 0; number < 200; ++number)
      make_file(volume, {outer, std::to_string(number)}, "x");
  }

  void set(std::string_view path, const Limits& limits) {
    set_quota(volume, find_spot(volume, path), limits);
  }
  Quota quota(Id directory) const { return volume.tables().get(read_quotas).at(directory); }

  Id outer = make_directory(volume, {kRoot, "a"});
  Id middle = make_directory(volume, {outer, "b"});
  Id inner = make_directory(volume, {middle, "c"});
  Id file = make_file(volume, {inner, "file"}, "12345");
};

TEST_F(VolumeQuotaChanges, ChargeWhatIsThereAndNest) {
  set("a/b/c", {.bytes = 1000});
  set("a", {.bytes = 210});
  set("a", {.inodes = 205});
  EXPECT_EQ(quota(outer).used, (Usage{205, 204}));
  EXPECT_EQ(quota(outer).most, (Usage{210, 205}));
  EXPECT_EQ(quota(inner).used, (Usage{5, 2}));
  EXPECT_EQ(refusal_of([&] { write_at(volume, file, 5, "123456"); }), EDQUOT);
  make_file(volume, {inner, "last"});
  EXPECT_EQ(refusal_of([&] { make_file(volume, {inner, "more"}); }), EDQUOT);

  set("a/b", {});
  EXPECT_EQ(quota(inner).parent, middle);
  for (const char* path : {"a", "a/b"}) remove_quota(volume, find_spot(volume, path));
  EXPECT_EQ(quota(inner).parent, kRoot);
  EXPECT_EQ(quota(kRoot).used, (Usage{205, 206}));
  EXPECT_EQ(count_rows("quotas"), 2);
  EXPECT_TRUE(fails([&] { remove_quota(volume, find_spot(volume, "a")); }, Code::kNotFound));
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeQuotaChanges, AreFinishedByRunningThemAgain) {
  set("a", {.bytes = 500});
  // As if it had been killed before it came to these.
  volume.session().run({}, [&](Edit& edit) {
    for (const Id id : {inner, file}) move_to_quota(edit, id, kRoot);
  });
  EXPECT_EQ(problems_of(volume), Words{"quota a/b/c"});
  set("a", {.bytes = 500});
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeQuotaChanges, LetAFileWithNamesOnBothSidesFollowTheOneThatItRecords) {
  link(volume, file, {kRoot, "outside"});
  set("a", {});
  EXPECT_EQ(stat(volume, file).quota, outer);
  rename(volume, {kRoot, "outside"}, {kRoot, "renamed"});
  EXPECT_EQ(stat(volume, file).quota, kRoot);
  EXPECT_EQ(problems_of(volume), Words());
}

TEST_F(VolumeQuotaChanges, MissNothingThatIsMadeOrRenamedMeanwhile) {
  const auto writer = open_another();
  for (const bool removes : {false, true, false}) {
    std::jthread writing([&](const std::stop_token& stop) {
      Dice dice(1);
      const auto any_name = [&] {
        return Name{dice.pick({outer, inner}), std::to_string(dice.between(0, 400))};
      };
      while (!stop.stop_requested()) {
        refusal_of([&] { make_file(*writer, any_name(), "xy"); });
        refusal_of([&] { rename(*writer, any_name(), any_name()); });
      }
    });
    removes ? remove_quota(volume, find_spot(volume, "a")) : set("a", {});
    writing = {};
    EXPECT_EQ(problems_of(volume), Words());
  }
}

TEST_F(VolumeQuotaChanges, StopAtTheMostThatAVolumeMayHave) {
  volume.tables().transact({}, [](Scope& scope) {
    std::vector<db::Value> values;
    for (size_t number = 1; number < kMostQuotas; ++number)
      values.insert(values.end(), {kGiB + number, 1, 0, 0});
    scope.range(0).post_rows("INSERT INTO @quotas VALUES", 4, values);
  });
  EXPECT_TRUE(fails([&] { set("a", {}); }, Code::kIo, "at most 10,000 quotas"));
  set("", {.bytes = kGiB});
}

}  // namespace
}  // namespace headrace::volume
