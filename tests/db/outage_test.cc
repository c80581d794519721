// A server that stops or freezes under a client. tests/python/test_database.py runs these, and does
// to the server what they ask.
#include <iostream>

#include "base/settings.h"
#include "base/workers.h"
#include "db/fixture.h"
#include "support/files.h"

namespace headrace::db {
namespace {

void have_server(std::string_view action) {
  std::cout << "server: " << action << '\n' << std::flush;
  std::string done;
  std::getline(std::cin, done);
}

class DatabaseOutage : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<std::string> url = environment("HEADRACE_TEST_FAILING_DATABASE");
    if (!url) GTEST_SKIP() << "the Python tests run it";
    database = open_database(*url);
    execute(*database, "CREATE TABLE things (id BIGINT)");
    parallel_for(8, 8, [&](size_t) { query(*database, "SELECT pg_sleep(0.1)"); });
  }

  static void add(Transaction& transaction) {
    transaction.execute("INSERT INTO things VALUES (1)");
  }
  size_t count() const { return query(*database, "SELECT id FROM things").size(); }

  std::shared_ptr<Database> database;
};

TEST_F(DatabaseOutage, ARestartBetweenCallsGoesUnnoticed) {
  EXPECT_LE(
      query(*database, "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()").size(),
      4);
  have_server("stop");
  have_server("start");
  std::atomic<int> calls = 0;
  parallel_for(8, 8, [&](size_t) {
    database->transact([&](Transaction& transaction) {
      ++calls;
      add(transaction);
    });
  });
  EXPECT_EQ(calls, 8);
  EXPECT_EQ(count(), 8);
}

TEST_F(DatabaseOutage, AStopFailsCallsUntilTheStart) {
  const auto cut_short = [](Transaction& transaction) {
    add(transaction);
    have_server("stop");
  };
  database->transact(add);
  EXPECT_TRUE(fails([&] { database->transact(cut_short); }, Code::kIo, "may have taken effect"));
  EXPECT_TRUE(fails([&] { count(); }, Code::kIo, "cannot connect"));
  have_server("start");
  EXPECT_EQ(count(), 1);
}

TEST_F(DatabaseOutage, SilenceFailsEveryCallerInSeconds) {
  have_server("pause");
  const auto start = Clock::now();
  parallel_for(32, 32, [&](size_t) {
    EXPECT_TRUE(fails([&] { database->transact(add); }, Code::kIo, database->name()));
  });
  EXPECT_LT(seconds_of(since(start)), 20);
  {
    const Interruptible impatient([] { throw Error(Code::kCancelled, "stop"); });
    EXPECT_TRUE(fails([&] { count(); }, Code::kCancelled));
  }
  have_server("resume");
  EXPECT_EQ(count(), 0);
}

}  // namespace
}  // namespace headrace::db
