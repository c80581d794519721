#include "node/decode/decode_queue.h"

#include <gtest/gtest.h>

namespace headrace::node {
namespace {

using std::chrono::milliseconds;
using Queue = DecodeQueue<int>;

constexpr Queue::Time kStart{std::chrono::hours(1)};

// By tenant: the seconds that one worker gives it in ten, with items of 10 ms always waiting.
std::map<std::string, double> served(const std::vector<Tenant>& tenants) {
  Queue queue(1);
  for (const Tenant& tenant : tenants) {
    // The first claims that all of its are urgent, and that they cost nothing.
    for (int i = 0; i < 1000; ++i)
      queue.add(tenant, kStart + milliseconds(&tenant == tenants.data() ? 0 : 9999), i, 0, kStart);
  }
  std::map<std::string, double> seconds;
  for (int tick = 0; tick < 1000; ++tick) {
    const auto taken = queue.take(kStart + milliseconds(10 * tick));
    if (!taken) continue;
    queue.charge(*taken, 0.01);
    seconds[taken->tenant] += 0.01;
  }
  return seconds;
}

TEST(DecodeQueue, TakesATenantsItemsByDeadline) {
  Queue queue(2);
  const Tenant tenant{.name = "a"};
  for (const int due : {30, 10, 20})
    queue.add(tenant, kStart + milliseconds(due), due, 0.01, kStart);
  EXPECT_DOUBLE_EQ(queue.wait_of(tenant, kStart + milliseconds(25), kStart), 0.01);
  for (const int due : {10, 20, 30})
    EXPECT_EQ(queue.take(kStart).value_or(Queue::Taken()).item, due);
  EXPECT_TRUE(queue.empty());
}

TEST(DecodeQueue, SharesAWorkerWhateverTheDeadlines) {
  auto seconds = served({{.name = "a"}, {.name = "b", .share = 3}});
  EXPECT_NEAR(seconds["a"], 2.5, 0.05);
  EXPECT_NEAR(seconds["b"], 7.5, 0.05);
}

TEST(DecodeQueue, HoldsATenantToItsQuotaOnAnIdleNode) {
  EXPECT_NEAR(served({{.name = "a", .cpu = 0.25}})["a"], 2.5, 0.15);
}

}  // namespace
}  // namespace headrace::node
