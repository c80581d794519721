#include "db/postgres_prepared.h"

#include <gtest/gtest.h>

namespace headrace::db {
namespace {

TEST(PreparedStatements, OnlyABusyConnectionPlansAnewEachSecond) {
  PreparedStatements quiet;
  PreparedStatements busy;
  quiet.name_for("SELECT 1", "");
  for (int use = 0; use < 1000; ++use) busy.name_for("SELECT 1", "");
  sleep_interruptibly(std::chrono::milliseconds(1100));
  EXPECT_STREQ(quiet.upkeep(), nullptr);
  EXPECT_STREQ(busy.upkeep(), "DISCARD PLANS");
  EXPECT_STREQ(busy.upkeep(), nullptr);
}

}  // namespace
}  // namespace headrace::db
