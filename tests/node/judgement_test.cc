#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "cache/forecast.h"
#include "node/catalog.h"
#include "node/outlook.h"
#include "node/shares.h"
#include "node/window.h"

namespace headrace::node {
namespace {

constexpr uint64_t kFetch = 2 * kMiB;

// The window after many fetches, each of which takes `seconds(window)`.
uint64_t settled(const std::function<double(double)>& seconds) {
  FetchWindow window;
  for (int turn = 0; turn < 400; ++turn) {
    window.note("origin", "", kFetch,
                Duration(static_cast<int64_t>(1e6 * seconds(static_cast<double>(window.bytes())))));
  }
  return window.bytes();
}

TEST(FetchWindow, FillsALongPathAndStopsShortOfALongQueue) {
  constexpr double kRate = 50e6;
  constexpr double kPathBytes = (kRate * 0.1) + kFetch;
  const auto bytes = static_cast<double>(
      settled([&](double window) { return std::max(window, kPathBytes) / kRate; }));
  EXPECT_GT(bytes, 0.9 * kPathBytes);
  EXPECT_LT(bytes, 4 * kPathBytes);
}

TEST(FetchWindow, TakesAnUnevenStoreForNoQueue) {
  std::mt19937_64 dice(1);  // NOLINT(cert-msc*,bugprone-random-generator-seed): it must repeat.
  EXPECT_GT(settled([&dice](double) { return 0.03 + (static_cast<double>(dice() % 100) / 500); }),
            32 * kMiB);
}

TEST(Shares, PaceATenantOnlyOnAPathWithAQueue) {
  Snapshot known;
  for (const char* name : {"large", "small"})
    known.tenants[name] = std::make_shared<Tenant>(Tenant{name});
  for (const bool has_queue : {false, true}) {
    known.traffic["node"] = {{{"a", {{"large", 2e6}, {"small", 3e5}}}}, has_queue};
    Shares shares;
    shares.follow(known);
    for (const char* name : {"large", "large", "small", "small"})
      shares.take_turn("a", name, 4 * kFetch);
    EXPECT_EQ(shares.turn_of("a", "large") > Clock::now(), has_queue);
    EXPECT_LT(shares.turn_of("a", "small"), Clock::now());
  }
}

TEST(Outlook, GivesTheSoonestUseOverAllRuns) {
  Outlook outlook;
  const int slow = 0;
  const int quick = 0;
  outlook.set_uses(&slow, {{7, 0, 150}, {7, 1, 110}, {7, 2, 50}});
  outlook.set_pace(&slow, {100, 1});
  outlook.set_uses(&quick, {{7, 0, 300}});
  outlook.set_pace(&quick, {100, 100});
  EXPECT_EQ(outlook.seconds_until(7, 0), 2);
  EXPECT_EQ(outlook.seconds_until(7, 1), 10);
  EXPECT_EQ(outlook.seconds_until(7, 2), kBeyondSight);
  EXPECT_TRUE(std::isinf(outlook.seconds_until(8, 0)));
  outlook.remove(&quick);
  EXPECT_EQ(outlook.seconds_until(7, 0), 50);
}

TEST(Catalog, KeepsAnyFileName) {
  const Files files{{"/a b\n%\xff", "\"v 1\"", 0}, {"s3://b/k?profile=p", "e", kNever}};
  EXPECT_EQ(decode_files(encode_files(files)), files);
}

}  // namespace
}  // namespace headrace::node
