#include "frontend/web/history.h"

#include <gtest/gtest.h>

namespace headrace::web {
namespace {

using std::chrono::seconds;

Clock::time_point at(int64_t second) { return Clock::time_point(seconds(second)); }

History::Reading having_served(uint64_t bytes, std::string zone = "a") {
  return {std::move(zone), 10, 100, {bytes, bytes / 2, 0}};
}

std::vector<uint64_t> served_in(const std::vector<History::Point>& points) {
  std::vector<uint64_t> served;
  served.reserve(points.size());
  for (const History::Point& point : points) served.push_back(point.traffic.served_bytes);
  return served;
}

TEST(HistoryTest, NodesThatComeGoAndRestartMakeNoSpikes) {
  History history;
  history.add(at(0), {{"x", having_served(1000)}});
  history.add(at(2), {{"x", having_served(1010)}, {"y", having_served(5000, "b")}});
  history.add(at(4), {{"x", having_served(4)}, {"y", having_served(5020, "b")}});
  history.add(at(6), {{"x", having_served(6)}});
  EXPECT_EQ(served_in(history.points("", 0)), (std::vector<uint64_t>{10, 24, 2}));
  EXPECT_EQ(served_in(history.points("b", 0)), (std::vector<uint64_t>{0, 20}));
  EXPECT_EQ(history.points("", 0)[1].capacity_bytes, 200);
  EXPECT_EQ(served_in(history.points("", 1)), std::vector<uint64_t>{36});
  EXPECT_EQ(history.points("", 1)[0].capacity_bytes, 100);
}

TEST(HistoryTest, AnOutageLeavesAGap) {
  History history;
  history.add(at(0), {{"x", having_served(0)}});
  history.add(at(2), {{"x", having_served(2)}});
  history.add(at(4), {});
  history.add(at(60), {{"x", having_served(900)}});
  history.add(at(62), {{"x", having_served(904)}});
  const auto points = history.points("", 0);
  ASSERT_EQ(served_in(points), (std::vector<uint64_t>{2, 4}));
  EXPECT_EQ(points[1].end - points[1].length, at(60));
}

TEST(HistoryTest, DaysOfReadingsFillEachSpanAndNoMore) {
  History history;
  for (int64_t second = 0; second < 200'000; second += 2)
    history.add(at(second), {{"x", having_served(second)}});
  for (size_t span = 0; span < History::kSpans.size(); ++span) {
    const auto points = history.points("a", span);
    ASSERT_EQ(points.size(), History::kMostPoints);
    EXPECT_EQ(points[1].length * 300, History::kSpans[span]);
    EXPECT_EQ(seconds(points[1].traffic.served_bytes), points[1].length);
  }
}

TEST(HistoryTest, ZonesAreBoundedAndThoseThatHaveGoneMakeRoom) {
  History history;
  History::Readings many;
  for (int zone = 100; zone < 200; ++zone)
    many[std::to_string(zone)] = having_served(0, std::to_string(zone));
  history.add(at(0), many);
  history.add(at(2), many);
  EXPECT_EQ(history.points("", 0).at(0).cached_bytes, 1000);
  EXPECT_EQ(history.points("131", 0).size(), 1);
  EXPECT_TRUE(history.points("132", 0).empty());
  history.add(at(100'000), {{"x", having_served(0, "late")}});
  EXPECT_TRUE(history.points("131", 2).empty());
  EXPECT_EQ(history.points("late", 0).size(), 1);
}

}  // namespace
}  // namespace headrace::web
