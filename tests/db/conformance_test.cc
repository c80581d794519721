// What every database promises. The suite runs on SQLite, or on the URL in HEADRACE_TEST_DATABASE;
// the Python tests start PostgreSQL and run it there.
#include <latch>

#include "base/process.h"
#include "base/settings.h"
#include "base/workers.h"
#include "db/fixture.h"
#include "support/files.h"

namespace headrace::db {
namespace {

class DatabaseConformance : public testing::Test {
 protected:
  DatabaseConformance() {
    database->transact([](Transaction& transaction) {
      for (const char* table : {"things", "made", "schema_versions"}) {
        transaction.execute(fmt::format("DROP TABLE IF EXISTS {}", table));
      }
      transaction.execute(
          "CREATE TABLE things (id BIGINT PRIMARY KEY, n BIGINT, x DOUBLE PRECISION, t TEXT)");
      transaction.execute("INSERT INTO things (id, n) VALUES (1, 0), (2, 0)");
    });
  }

  int64_t integer(std::string_view statement) const {
    return query(*database, statement).at(0).integer(0);
  }
  int64_t total() const { return integer("SELECT SUM(n) FROM things"); }

  static constexpr const char* kAddOne = "UPDATE things SET n = n + 1 WHERE id = 1";

  Scratch scratch;
  std::string place = environment("HEADRACE_TEST_DATABASE").value_or((scratch / "state.db").key);
  std::shared_ptr<Database> database = open_database(place);
};

TEST_F(DatabaseConformance, ValuesComeBackExactly) {
  using Whole = std::numeric_limits<int64_t>;
  using Real = std::numeric_limits<double>;
  const std::vector<std::tuple<int64_t, double, std::string>> cases{
      {Whole::min(), 0.1 + 0.2, ""},
      {Whole::max(), Real::max(), "it's \\ \"$1\" é 日本 \U0010FFFF\n"},
      {-1, Real::denorm_min(), "007"},
      {0, -Real::infinity(), std::string(8 * kMiB, 'x')}};
  for (const auto& [n, x, t] : cases) {
    execute(*database, "UPDATE things SET n = $1, x = $2, t = $3", {n, x, t});
    const Row row = query(*database, "SELECT n, x, t FROM things WHERE t = $1", {t}).at(0);
    EXPECT_EQ(row.integer(0), n);
    EXPECT_EQ(row.number(1), x);
    EXPECT_TRUE(row.text(2) == t);
  }
}

TEST_F(DatabaseConformance, BytesGoInBatchesAndSortBytewise) {
  execute(*database, "CREATE TABLE made (n BIGINT, b BYTEA PRIMARY KEY)");
  std::set<std::string> texts{"", std::string(1, '\0'), "\\x41", "\xff"};
  while (texts.size() < 1300)
    texts.insert(random_bytes(texts.size() % 9, texts.size() + texts.rbegin()->size()) +
                 std::to_string(texts.size()));
  std::vector<Value> rows;
  std::vector<Value> keys;
  for (const std::string& text : texts) {
    rows.insert(rows.end(), {keys.size(), Bytes{text}});
    keys.emplace_back(Bytes{text});
  }
  const auto fill = [&](Transaction& transaction) {
    transaction.post_rows("INSERT INTO made VALUES", 2, Values(rows));
    EXPECT_EQ(
        transaction.query_in("SELECT n FROM made WHERE n >= $1 AND b", {100}, Values(keys)).size(),
        1200);
  };
  database->transact(fill, Durability::kVisible);
  std::vector<std::string> read;
  for (const Row& row : query(*database, "SELECT b FROM made ORDER BY b"))
    read.push_back(row.text(0));
  EXPECT_TRUE(std::ranges::equal(read, texts));
}

TEST_F(DatabaseConformance, APostedStatementThatFailsLeavesTheConnectionFit) {
  const auto work = [](Transaction& t) { t.post("INSERT INTO things (id) VALUES (1)"); };
  EXPECT_TRUE(fails([&] { database->transact(work); }, Code::kExists));
  EXPECT_EQ(total(), 0);
}

TEST_F(DatabaseConformance, ALockKeepsOthersOutToTheEnd) {
  parallel_for(4, 4, [&](size_t) {
    for (int i = 0; i < 25; ++i) {
      database->transact(
          [](Transaction& transaction) {
            transaction.lock(std::array{Lock{7}});
            const int64_t n =
                transaction.query("SELECT n FROM things WHERE id = 1").at(0).integer(0);
            transaction.post("UPDATE things SET n = $1 WHERE id = 1", {n + 1});
          },
          Durability::kVisible);
    }
  });
  EXPECT_EQ(total(), 100);
}

TEST_F(DatabaseConformance, NullIsNotEmptyTextButReadsAsIt) {
  execute(*database, "INSERT INTO things VALUES (3, $1, $2, $3)", {nullptr, nullptr, nullptr});
  const Row row =
      query(*database, "SELECT n, x, t, $1 FROM things WHERE id = 3", {std::string_view()}).at(0);
  EXPECT_TRUE(row.is_null(0) && row.is_null(1) && row.is_null(2) && !row.is_null(3));
  EXPECT_EQ(row.integer(0), 0);
  EXPECT_EQ(row.number(1), 0);
  EXPECT_EQ(row.text(2), "");
}

TEST_F(DatabaseConformance, ParametersRepeatAndComeInAnyOrder) {
  const Row row = query(*database, "SELECT $10, $2 + $2, $1, '$3', $4 / 2",
                        {"a", 21, 0, 1.0, 0, 0, 0, 0, 0, "z"})
                      .at(0);
  EXPECT_EQ(row.text(0) + row.text(2) + row.text(3), "za$3");
  EXPECT_EQ(row.integer(1), 42);
  EXPECT_EQ(row.number(4), 0.5);
}

TEST_F(DatabaseConformance, AggregatesAndComparisonsAreNumbers) {
  const int64_t large = (int64_t{1} << 60) + 1;
  execute(*database, "UPDATE things SET n = $1", {large});
  const Row row =
      query(*database, "SELECT SUM(n), COUNT(*), AVG(id), 2 > 1, 'a' LIKE 'A' FROM things").at(0);
  EXPECT_EQ(row.integer(0), 2 * large);
  EXPECT_EQ(row.number(1), 2);
  EXPECT_EQ(row.number(2), 1.5);
  EXPECT_EQ(row.integer(3), 1);
  EXPECT_EQ(row.integer(4), 0);
  EXPECT_TRUE(fails([&] { row.text(0); }, Code::kCorrupt, "not text"));
}

TEST_F(DatabaseConformance, RefusesWhatCannotBeStored) {
  using std::string_view_literals::operator""sv;
  for (const std::string_view text : {"a\0b"sv, "\xFF"sv, "\x80"sv, "\xC3"sv, "\xC0\xAF"sv,
                                      "\xE0\x9F\xBF"sv, "\xED\xA0\x80"sv, "\xF4\x90\x80\x80"sv}) {
    EXPECT_TRUE(fails([&] { query(*database, "SELECT $1", {text}); }, Code::kInvalid, "UTF-8"));
  }
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_TRUE(fails([&] { query(*database, "SELECT $1", {nan}); }, Code::kInvalid, "NaN"));
}

TEST_F(DatabaseConformance, CountsTheRowsThatAStatementChanges) {
  database->transact([](Transaction& transaction) {
    EXPECT_EQ(transaction.execute("UPDATE things SET n = 1"), 2);
    EXPECT_EQ(transaction.execute("SELECT * FROM things"), 0);
    EXPECT_EQ(transaction.execute("CREATE TABLE made (id BIGINT)"), 0);
    EXPECT_EQ(transaction.execute("INSERT INTO things (id) VALUES (1) ON CONFLICT DO NOTHING"), 0);
    EXPECT_EQ(transaction.execute("DELETE FROM things WHERE id = $1 RETURNING id", {2}), 1);
  });
}

TEST_F(DatabaseConformance, WorkThatThrowsLeavesNothing) {
  const auto work = [](Transaction& transaction) {
    transaction.execute(kAddOne);
    throw Error(Code::kState, "no");
  };
  EXPECT_TRUE(fails([&] { database->transact(work); }, Code::kState));
  EXPECT_EQ(total(), 0);
  execute(*open_database(place), kAddOne);
  EXPECT_EQ(total(), 1);
}

TEST_F(DatabaseConformance, AFailedStatementEndsTheTransactionEvenIfCaught) {
  const auto work = [](Transaction& transaction) {
    transaction.execute(kAddOne);
    EXPECT_TRUE(
        fails([&] { transaction.execute("INSERT INTO things (id) VALUES (1)"); }, Code::kExists));
  };
  EXPECT_TRUE(fails([&] { database->transact(work); }, Code::kExists));
  EXPECT_EQ(total(), 0);
}

TEST_F(DatabaseConformance, AWrongStatementIsNamed) {
  for (const char* statement :
       {"SELEC 1", "SELECT * FROM absent", "SELECT $1 + 1", "SELECT 1; SELECT 2", kAddOne}) {
    EXPECT_TRUE(fails([&] { query(*database, statement); }, Code::kIo, statement));
    EXPECT_EQ(total(), 0);
  }
}

TEST_F(DatabaseConformance, AReadSeesOneMomentAndHoldsUpNoWriter) {
  database->read([&](Transaction& transaction) {
    EXPECT_EQ(transaction.query("SELECT SUM(n) FROM things").at(0).integer(0), 0);
    execute(*database, kAddOne);
    EXPECT_EQ(transaction.query("SELECT SUM(n) FROM things").at(0).integer(0), 0);
  });
  const OpenTransaction writer(*database, kAddOne);
  EXPECT_EQ(total(), 1);
}

TEST_F(DatabaseConformance, TellsTheTime) {
  const int64_t before = now_ms();
  database->read([&](Transaction& transaction) {
    const int64_t first = transaction.now_ms();
    EXPECT_GE(first, before);
    sleep_interruptibly(std::chrono::milliseconds(20));
    const int64_t second = transaction.now_ms();
    EXPECT_GE(second, first + 19);
    EXPECT_LE(second, now_ms());
  });
}

TEST_F(DatabaseConformance, RacingWritersLoseNothing) {
  const std::array clients{database, open_database(place), open_database(place)};
  parallel_for(600, 24, [&](size_t i) {
    clients[i % clients.size()]->transact([](Transaction& transaction) {
      const Rows locked = transaction.query("UPDATE things SET n = n WHERE id = 1 RETURNING n");
      transaction.execute("UPDATE things SET n = $1 WHERE id = 1", {locked.at(0).integer(0) + 1});
    });
  });
  EXPECT_EQ(total(), 600);
}

TEST_F(DatabaseConformance, TheLoserOfADeadlockRunsAgain) {
  parallel_for(2, 2, [&](size_t i) {
    database->transact([&](Transaction& transaction) {
      transaction.execute("UPDATE things SET n = n + 1 WHERE id = $1", {1 + i});
      sleep_interruptibly(std::chrono::milliseconds(200));
      transaction.execute("UPDATE things SET n = n + 1 WHERE id = $1", {2 - i});
    });
  });
  EXPECT_EQ(total(), 4);
}

TEST_F(DatabaseConformance, AWaitForALockIsInterruptedOrEnds) {
  const std::array clients{database, open_database(place)};
  {
    const OpenTransaction holder(*database, kAddOne);
    parallel_for(clients.size(), clients.size(), [&](size_t i) {
      const auto add = [&] { execute(*clients[i], kAddOne); };
      EXPECT_TRUE(fails(add, Code::kIo, database->name()));
      const Interruptible impatient([start = Clock::now()] {
        if (since(start) > std::chrono::milliseconds(100)) throw Error(Code::kCancelled, "stop");
      });
      EXPECT_TRUE(fails(add, Code::kCancelled));
    });
  }
  for (const auto& client : clients) execute(*client, kAddOne);
  EXPECT_EQ(total(), 3);
}

TEST_F(DatabaseConformance, EachMigrationRunsOnce) {
  const std::vector<Migration> steps{
      {"CREATE TABLE made (id BIGINT)", "INSERT INTO made VALUES (1)"},
      {"INSERT INTO made VALUES (10)"},
      {"INSERT INTO made VALUES (100)", "NONSENSE"}};
  const auto go_to = [&](size_t version) {
    migrate(*database, "test", std::span(steps).first(version));
  };
  for (const size_t version : {0, 1, 1, 2, 2}) go_to(version);
  migrate(*database, "other", std::span(steps).subspan(1, 1));
  EXPECT_TRUE(fails([&] { go_to(3); }, Code::kIo, "NONSENSE"));
  EXPECT_TRUE(fails([&] { go_to(1); }, Code::kUnsupported, "version 2"));
  EXPECT_EQ(integer("SELECT SUM(id) FROM made"), 21);
}

TEST_F(DatabaseConformance, AStatementWhoseFirstUseFailedRunsLater) {
  constexpr const char* kOfMade = "SELECT COUNT(*) FROM made";
  constexpr const char* kSkipped = "UPDATE things SET n = n + 2 WHERE id = 1";
  constexpr const char* kUnheard = "UPDATE things SET n = n + 4 WHERE id = 1";
  EXPECT_THROW(integer(kOfMade), Error);
  for (const char* statement : {kSkipped, kUnheard}) {
    EXPECT_THROW(database->transact([&](Transaction& transaction) {
      transaction.post("INSERT INTO things (id) VALUES (1)");
      transaction.post(statement);
      if (statement == kUnheard) throw Error(Code::kUsage, "second thoughts");
    }),
                 Error);
  }
  execute(*database, "CREATE TABLE made (id BIGINT)");
  EXPECT_EQ(integer(kOfMade), 0);
  for (const char* statement : {kSkipped, kUnheard}) execute(*database, statement);
  EXPECT_EQ(total(), 6);
}

TEST_F(DatabaseConformance, AServerThatForgetsItsStatementsFailsOnlyOnce) {
  EXPECT_EQ(total(), 0);
  if (!database->is_sqlite()) {
    execute(*database, "DEALLOCATE ALL");
    EXPECT_THROW(total(), Error);
  }
  EXPECT_EQ(total(), 0);
}

TEST_F(DatabaseConformance, OneTextTakesValuesOfSeveralKinds) {
  for (const Value& value : {Value(nullptr), Value(2.5), Value(int64_t{3})})
    execute(*database, "UPDATE things SET x = $1 WHERE id = 1", {value});
  EXPECT_EQ(query(*database, "SELECT x FROM things WHERE id = 1").at(0).number(0), 3);
}

TEST_F(DatabaseConformance, TheServerKeepsOnlySoManyStatements) {
  const auto kept = [&] {
    return database->is_sqlite() ? -1 : integer("SELECT COUNT(*) FROM pg_prepared_statements");
  };
  for (int number = 0; number < 600; ++number)
    ASSERT_EQ(integer(fmt::format("SELECT {}", number)), number);
  EXPECT_LE(kept(), 256);
  sleep_interruptibly(std::chrono::milliseconds(1100));
  EXPECT_EQ(integer("SELECT 7"), 7);
  EXPECT_NE(kept(), 0);
  EXPECT_LT(kept(), 256);
}

TEST_F(DatabaseConformance, ManyMigrateAnEmptyDatabaseAtOnce) {
  constexpr unsigned kStarters = 12;
  const std::vector<Migration> steps{{"CREATE TABLE made (id BIGINT)"},
                                     {"INSERT INTO made VALUES (1)"}};
  std::vector<std::shared_ptr<Database>> clients(kStarters);
  for (auto& client : clients) client = open_database(place);
  for (int round = 0; round < 10; ++round) {
    std::latch ready(kStarters);
    parallel_for(kStarters, kStarters, [&](size_t i) {
      ready.arrive_and_wait();
      migrate(*clients[i], "test", steps);
    });
    EXPECT_EQ(integer("SELECT COUNT(*) FROM made"), 1);
    execute(*database, "DROP TABLE made");
    execute(*database, "DROP TABLE schema_versions");
  }
}

}  // namespace
}  // namespace headrace::db
