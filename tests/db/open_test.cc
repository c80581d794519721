#include <unistd.h>

#include <filesystem>

#include "base/workers.h"
#include "db/fixture.h"
#include "support/files.h"

namespace headrace::db {
namespace {

namespace fs = std::filesystem;

TEST(OpenDatabase, MakesAFileAndItsFoldersForTheirOwnerAlone) {
  const Scratch scratch;
  const std::string file = (scratch / "a/b/state.db").key;
  const auto database = open_database(file);
  execute(*database, "CREATE TABLE things (id BIGINT)");
  EXPECT_EQ(database->name(), file);
  EXPECT_EQ(fs::status((scratch / "a").key).permissions(), fs::perms::owner_all);
  for (const char* suffix : {"", "-wal", "-shm"}) {
    EXPECT_EQ(fs::status(file + suffix).permissions(),
              fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST(OpenDatabase, ManyMakeOneFileAtOnce) {
  const Scratch scratch;
  const std::vector<Migration> steps{{"CREATE TABLE things (id BIGINT)"}};
  for (int round = 0; round < 20; ++round) {
    const std::string file = (scratch / fmt::format("{}/state.db", round)).key;
    parallel_for(8, 8, [&](size_t) { migrate(*open_database(file), "test", steps); });
  }
}

TEST(OpenDatabase, LeavesAForeignFileAlone) {
  const Scratch scratch;
  const std::string text(5000, 'x');
  (scratch / "notes").write(text);
  EXPECT_TRUE(fails([&] { open_database((scratch / "notes").key); }, Code::kCorrupt,
                    "notes: it is not a SQLite database"));
  EXPECT_TRUE(fails([&] { open_database((scratch / "notes/a.db").key); }, Code::kIo, "create"));
  EXPECT_TRUE(fails([&] { open_database(scratch.place().key); }, Code::kUsage, "folder"));
  EXPECT_EQ(contents_of(scratch.place()), (std::map<std::string, std::string>{{"notes", text}}));
}

TEST(OpenDatabase, SaysThatAFolderIsReadOnly) {
  if (::geteuid() == 0) GTEST_SKIP() << "root may write anywhere";
  const Scratch scratch;
  open_database((scratch / "old.db").key);
  fs::permissions(scratch.place().key, fs::perms::owner_write, fs::perm_options::remove);
  EXPECT_TRUE(fails([&] { open_database((scratch / "old.db").key); }, Code::kIo, "for writing"));
  EXPECT_TRUE(fails([&] { open_database((scratch / "new.db").key); }, Code::kIo, "denied"));
  fs::permissions(scratch.place().key, fs::perms::owner_all);
}

void expect_discreet_failure(const std::string& typed, Code code) {
  SCOPED_TRACE(typed);
  try {
    open_database(typed);
    ADD_FAILURE() << "it opened";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_EQ((error.what() + error.hint()).find("hush"), std::string::npos) << error.what();
  }
}

TEST(OpenDatabase, RefusesWhatIsNeitherAPathNorItsURL) {
  for (const char* typed : {"", "mysql://me:hush@db/a", "postgres:/me:hush@db", "password=hush"}) {
    expect_discreet_failure(typed, Code::kUsage);
  }
}

#ifdef HEADRACE_POSTGRES
TEST(OpenDatabase, NeverShowsAPassword) {
  const Scratch scratch;  // A folder with no server's socket.
  const std::string host = "host=" + scratch.place().key;
  for (const char* url : {"postgres://me:hush@/a?", "postgresql:///a?password=hush&"}) {
    expect_discreet_failure(url + host, Code::kIo);
  }
  for (const char* url :
       {"postgres://me:a@hush@/a?", "postgres://me:1/hush@/a?", "postgres://me:hush%zz@/a?",
        "postgres://me:hush/a?", "postgres://?password=hush@a&", "postgres:///a?password=a&hush&",
        "postgres://me:hush@[/a?", "postgres://me:hush@/a?nonsense=1&"}) {
    expect_discreet_failure(url + host, Code::kUsage);
  }
}
#else
TEST(OpenDatabase, SaysThatTheBuildLacksPostgres) {
  expect_discreet_failure("postgresql://me:hush@db/a", Code::kUnsupported);
}
#endif

}  // namespace
}  // namespace headrace::db
