#include "base/workers.h"
#include "support/dice.h"
#include "volume/attributes.h"
#include "volume/fixture.h"

namespace headrace::volume {
namespace {

class VolumeNames : public VolumeTest {
 protected:
  // One in each range.
  std::pair<Id, Id> two_directories() {
    const Id a = make_directory(volume, {kRoot, "a"});
    const Id b = make_directory(volume, {kRoot, "b"});
    EXPECT_NE(volume.tables().range_of(a).number, volume.tables().range_of(b).number);
    return {a, b};
  }

  // Also checks that every directory has a link for each directory in it.
  // NOLINTNEXTLINE(misc-no-recursion)
  size_t count_below(Id directory) {
    size_t count = 0;
    uint64_t links = 2;
    for (const auto& [name, inode] : list(volume, directory, "", 100000)) {
      ++count;
      if (!inode.is_directory()) continue;
      EXPECT_EQ(inode.parent, directory);
      ++links;
      count += count_below(inode.id);
    }
    EXPECT_EQ(stat(volume, directory).links, links);
    return count;
  }

  Usage used() { return volume.tables().get(read_quotas).at(kRoot).used; }
};

TEST_F(VolumeNames, RefusesWhatPosixRefuses) {
  const Id a = make_directory(volume, {kRoot, "a"});
  const Id inner = make_directory(volume, {a, "inner"});
  const Id file = make_file(volume, {kRoot, "f"});
  const Id gone = make_directory(volume, {kRoot, "gone"});
  remove_directory(volume, {kRoot, "gone"});
  make_directory(volume, {kRoot, "empty"});
  const std::vector<std::pair<int, std::function<void()>>> cases = {
      {EEXIST, [&] { make(volume, {kRoot, "a"}, {}); }},
      {ENOTDIR, [&] { make(volume, {file, "x"}, {}); }},
      {ENOENT, [&] { make(volume, {gone, "x"}, {}); }},
      {ESTALE, [&] { make(volume, {999999, "x"}, {}); }},
      {EINVAL, [&] { make(volume, {kRoot, "x/y"}, {}); }},
      {EINVAL, [&] { make(volume, {kRoot, ".."}, {}); }},
      {ENAMETOOLONG, [&] { make(volume, {kRoot, std::string(256, 'x')}, {}); }},
      {EISDIR, [&] { unlink(volume, {kRoot, "a"}); }},
      {ENOENT, [&] { unlink(volume, {kRoot, "x"}); }},
      {ENOTDIR, [&] { remove_directory(volume, {kRoot, "f"}); }},
      {ENOTEMPTY, [&] { remove_directory(volume, {kRoot, "a"}); }},
      {EPERM, [&] { link(volume, a, {kRoot, "x"}); }},
      {EINVAL, [&] { rename(volume, {kRoot, "a"}, {inner, "x"}); }},
      {EINVAL, [&] { rename(volume, {a, "inner"}, {kRoot, "a"}, Renaming::kExchange); }},
      {ENOTEMPTY, [&] { rename(volume, {kRoot, "empty"}, {kRoot, "a"}); }},
      {EISDIR, [&] { rename(volume, {kRoot, "f"}, {kRoot, "empty"}); }},
      {ENOTDIR, [&] { rename(volume, {kRoot, "empty"}, {kRoot, "f"}); }},
      {EEXIST, [&] { rename(volume, {kRoot, "a"}, {kRoot, "empty"}, Renaming::kNoReplace); }},
      {ENOENT, [&] { rename(volume, {kRoot, "f"}, {kRoot, "x"}, Renaming::kExchange); }},
      {EFBIG, [&] { change(volume, file, {.size = kLargestFileBytes + 1}); }},
      {ENODATA, [&] { get_attribute(volume, file, "user.x"); }},
      {E2BIG, [&] { set_attribute(volume, file, "user.x", std::string(65537, 'x')); }}};
  for (size_t index = 0; index < cases.size(); ++index)
    EXPECT_EQ(refusal_of(cases[index].second), cases[index].first) << index;
  EXPECT_EQ(count_below(kRoot), 4);
  EXPECT_EQ(used(), Usage(0, 5));
}

TEST_F(VolumeNames, NamesAreBytesAndListInTheirOrder) {
  const std::set<std::string> names = {
      "a", "A", "a b", "\xff\xfe", "é", "'; DROP TABLE @inodes; --", "$1", "\n"};
  for (const std::string& name : names) make(volume, {kRoot, name}, {});
  std::vector<std::string> listed;
  for (std::vector<Listed> page;
       !(page = list(volume, kRoot, listed.empty() ? "" : listed.back(), 3)).empty();) {
    for (const Listed& one : page) listed.push_back(one.name);
  }
  EXPECT_TRUE(std::ranges::equal(listed, names));
}

TEST_F(VolumeNames, AFileStaysInItsDirectorysRangeAndMovesAcrossRanges) {
  const auto [a, b] = two_directories();
  const Id file = make_file(volume, {a, "f"}, "bytes");
  EXPECT_EQ(volume.tables().range_of(file).number, volume.tables().range_of(a).number);
  rename(volume, {a, "f"}, {b, "g"});
  link(volume, file, {a, "h"});
  EXPECT_FALSE(lookup(volume, {a, "f"}));
  EXPECT_EQ(lookup(volume, {b, "g"}).value_or(Inode()).links, 2);
  EXPECT_EQ(volume.tables().get([&](Scope& scope) { return path_of(scope, stat(volume, file)); }),
            "b/g");
}

TEST_F(VolumeNames, ATransactionOnTwoRangesIsAllOrNothing) {
  const std::pair<Id, Id> both = two_directories();
  const auto add_to_both = [&](Scope& scope) {
    for (const Id id : {both.first, both.second})
      scope.at(id).execute("UPDATE @inodes SET uid = uid + 7 WHERE id = $1", {id});
    EXPECT_TRUE(scope.joined().contains(scope.tables().range_of(both.first).number) &&
                scope.joined().contains(scope.tables().range_of(both.second).number));
  };
  const uint32_t before = stat(volume, both.first).uid;
  EXPECT_EQ(refusal_of([&] {
              volume.tables().transact({0, 1}, [&](Scope& scope) {
                add_to_both(scope);
                throw Refusal(EPERM, "it");
              });
            }),
            EPERM);
  volume.tables().transact({1}, add_to_both);
  for (const Id id : {both.first, both.second}) EXPECT_EQ(stat(volume, id).uid, before + 7);
}

TEST_F(VolumeNames, AFullRangePassesNewFilesToTheNext) {
  const Description small = catalog.create(
      {.name = "s" + random_id(), .pool = description.pool, .firsts = {0, 10}}, opener);
  Volume tight(catalog, small.name, opener);
  std::set<Id> ids;
  for (int i = 0; i < 20; ++i) ids.insert(make_file(tight, {kRoot, std::to_string(i)}, "x"));
  EXPECT_EQ(ids.size(), 20);
  EXPECT_EQ(std::ranges::count_if(ids, [](Id id) { return id < 10; }), 8);
  for (const Id id : ids) EXPECT_EQ(read_all(tight, id), "x");
}

TEST_F(VolumeNames, CreatesDoNotWriteTheirDirectorysRow) {
  const auto bare_root = [&] {
    return volume.tables().get(
        [](Scope& scope) { return read_bare_inodes(scope, {kRoot}).at(kRoot); });
  };
  const Inode before = bare_root();
  const Inode made = make(volume, {kRoot, "d"}, {.mode = S_IFDIR});
  EXPECT_EQ(bare_root().changed_ns, before.changed_ns);
  EXPECT_EQ(stat(volume, kRoot).modified, made.modified);
  EXPECT_EQ(change(volume, kRoot, {.modified = Time{5, 6}}).links, 3);
  EXPECT_EQ(stat(volume, kRoot).modified, Time(5, 6));
  EXPECT_EQ(stat(volume, kRoot).links, 3);
}

TEST_F(VolumeNames, OfRacingCreatorsOneWins) {
  const std::array others = {open_another(), open_another(), open_another()};
  std::atomic<int> wins = 0;
  parallel_for(12, 12, [&](size_t thread) {
    for (int name = 0; name < 60; ++name) {
      const int refusal =
          refusal_of([&] { make(*others.at(thread % 3), {kRoot, std::to_string(name)}, {}); });
      EXPECT_TRUE(refusal == 0 || refusal == EEXIST) << refusal;
      wins += refusal == 0 ? 1 : 0;
    }
  });
  EXPECT_EQ(wins, 60);
  EXPECT_EQ(used(), Usage(0, 61));
}

// Whatever is lost to a loop or an orphan is still counted, and so makes the totals differ.
TEST_F(VolumeNames, RacingHostsKeepOneTree) {
  const std::array others = {open_another(), open_another(), open_another()};
  std::mutex mutex;
  std::vector<Id> directories = {kRoot};
  std::atomic<int> moves = 0;
  parallel_for(6, 6, [&](size_t thread) {
    Volume& own = *others.at(thread % 3);
    Dice dice(thread);
    const auto any_name = [&] {
      const std::lock_guard lock(mutex);
      const size_t last = directories.size() - 1;
      return Name{
          directories[dice.one_in(3) ? 0 : dice.between(last - std::min<size_t>(last, 6), last)],
          dice.pick({"p", "q", "r"})};
    };
    const auto step = [&] {
      const uint64_t choice = dice.between(0, 9);
      if (choice < 2) {
        const Id made = make_directory(own, any_name());
        const std::lock_guard lock(mutex);
        directories.push_back(made);
      }
      if (choice == 2) make(own, any_name(), {});
      if (choice == 3) unlink(own, any_name());
      if (choice == 4) remove_directory(own, any_name());
      if (choice < 5) return;
      rename(own, any_name(), any_name(), dice.pick({Renaming::kReplace, Renaming::kExchange}));
      ++moves;
    };
    for (uint64_t left = seeds(300); left > 0; --left) {
      const int refusal = refusal_of(step);
      EXPECT_TRUE(
          std::set({0, ENOENT, EEXIST, ENOTEMPTY, EINVAL, EISDIR, ENOTDIR}).contains(refusal))
          << refusal;
    }
  });
  EXPECT_GT(moves, 30);
  EXPECT_EQ(used().inodes, count_below(kRoot) + 1);
}

}  // namespace
}  // namespace headrace::volume
