#include "copy/copy.h"

#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>

#include "copy/remove.h"
#include "copy/sums.h"
#include "store/glob.h"
#include "support/dice.h"
#include "support/fake_server.h"
#include "support/files.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;
using Tree = std::map<std::string, std::string>;

class Copying : public testing::Test {
 protected:
  CopySummary copy(const Place& source, const Place& destination) {
    errors.clear();
    return copy_places({source.key}, destination.key, server->opener(), options,
                       {.failed = [&](const Error& problem) { errors += problem.what(); }});
  }

  static void write(const Place& folder, const Tree& tree) {
    for (const auto& [name, bytes] : tree) folder.with_suffix("/" + name).write(bytes);
  }

  Tree read(const Place& folder) const {
    if (folder.is_remote()) return server->contents(folder.key);
    Tree tree;
    if (!folder.stat()) return tree;
    for (const auto& entry : fs::recursive_directory_iterator(folder.key)) {
      if (entry.is_directory()) continue;
      tree[entry.path().lexically_relative(folder.key)] =
          (folder / entry.path().native()).read(kGiB);
    }
    return tree;
  }

  // Keeps the size, and of a local file the inode and the time too.
  static void tamper(const Place& file) {
    if (file.is_remote()) {
      std::string bytes = file.read(kGiB);
      bytes[0] ^= 1;
      file.write(bytes);
      return;
    }
    const auto time = fs::last_write_time(file.key);
    flip_bit(file, 0);
    fs::last_write_time(file.key, time);
  }

  void edit_at_random(Dice& dice, const Place& folder) const {
    for (const auto& [name, bytes] : read(folder)) {
      if (dice.one_in(12)) {
        (folder / name).remove();
      } else if (dice.one_in(6) && !bytes.empty()) {
        tamper(folder / name);
      }
    }
    for (uint64_t count = dice.between(1, 8); count > 0; --count) {
      std::string name;
      for (uint64_t depth = dice.between(0, 3); depth > 0; --depth) {
        name += dice.pick({"a/", "a b/", ".git/", "[x]/"});
      }
      name += dice.pick({"f", "g*", ".h", "é\n", "manifest.json"});
      const uint64_t size = dice.one_in(25) ? dice.between(kMiB, 3 * kMiB) : dice.between(0, 3);
      (folder / name).write(random_bytes(size, dice.between(0, 2)));
    }
  }

  Scratch scratch;
  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>();
  CopyOptions options{.recursive = true, .jobs = 4, .cache_folder = (scratch / "cache").key};
  std::string errors;
};

TEST_F(Copying, RandomTreesEndAsAModelSaysAndOnlyWhatDiffersIsCopied) {
  for (uint64_t seed = 0; seed < seeds(32); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto place = [&](bool is_remote, const char* name) {
      return (is_remote ? server->at(name) : scratch / name) / std::to_string(seed);
    };
    const Place source = place((seed & 1) != 0, "from");
    const Place destination = place((seed & 2) != 0, "to");
    server->has_checksums = (seed & 4) != 0;
    for (int round = 0; round < 4; ++round) {
      edit_at_random(dice, source);
      if (round > 0) edit_at_random(dice, destination);
      if (dice.one_in(4)) fs::remove_all(options.cache_folder);
      const Tree wanted = read(source);
      Tree model = read(destination);
      uint64_t differing = 0;
      uint64_t manifests = 0;  // An equal one is copied again if a file under it is replaced.
      for (const auto& [name, bytes] : wanted) {
        const bool differs = !model.contains(name) || model[name] != bytes;
        differing += differs ? 1 : 0;
        manifests += !differs && name.ends_with("manifest.json") ? 1 : 0;
        model[name] = bytes;
      }
      const CopySummary summary = copy(source, destination);
      ASSERT_EQ(errors, "");
      ASSERT_TRUE(read(destination) == model && read(source) == wanted);
      ASSERT_EQ(summary.copied + summary.skipped, wanted.size());
      ASSERT_TRUE(summary.copied >= differing && summary.copied <= differing + manifests);
      ASSERT_EQ(copy(source, destination).copied, 0);
    }
  }
}

TEST_F(Copying, AManifestNeverStandsOverAMixtureWhicheverStepFails) {
  const Tree before{{"d/a", "1"}, {"d/manifest.json", "1"}, {"d/sub/z", "1"}};
  const Tree after{{"d/a", "2"}, {"d/b", "2"}, {"d/manifest.json", "2"}, {"d/sub/z", "2"}};
  write(server->at("from"), after);
  options.jobs = 1;
  for (int fatal = 0;; ++fatal) {
    SCOPED_TRACE(fatal);
    const Place destination = server->at(std::to_string(fatal));
    write(destination, before);
    int steps = 0;
    server->fault = [&](std::string_view operation, const std::string& key) {
      Tree now = read(destination);
      if (now.contains("d/manifest.json") && now != after) {
        now.erase("d/b");
        EXPECT_EQ(now, before);
      }
      if (operation != "stat" && steps++ == fatal) throw Error(Code::kIo, "{}: fails", key);
    };
    const bool failed = copy(server->at("from"), destination).failed > 0;
    server->fault = [](std::string_view, const std::string&) {};
    EXPECT_EQ(read(destination) == after, !failed);
    EXPECT_EQ(copy(server->at("from"), destination).failed, 0);
    EXPECT_EQ(read(destination), after);
    if (!failed) {
      EXPECT_GT(fatal, 8);
      break;
    }
  }
}

TEST_F(Copying, AFlippedBitIsAnErrorAndLeavesNoObject) {
  write(server->at("from"), {{"bad", "12345"}, {"good", "678"}});
  for (const auto& [when, has_checksums] :
       {std::pair("read", true), {"commit", true}, {"commit", false}}) {
    server->has_checksums = has_checksums;
    server->flips = [wanted = when](std::string_view operation, const std::string& key) {
      return operation == wanted && key.ends_with("bad");
    };
    EXPECT_EQ(copy(server->at("from"), server->at("to")).failed, 1);
    EXPECT_EQ(read(server->at("to")), (Tree{{"good", "678"}}));
  }
}

TEST_F(Copying, ASourceThatIsReplacedMidwayIsNotMixed) {
  const Place source = server->at("x");
  source.write(std::string(4 * kMiB, 'a'));
  std::atomic<int> reads = 0;
  server->fault = [&](std::string_view operation, const std::string&) {
    if (operation == "read" && ++reads == 1) source.write(std::string(4 * kMiB, 'b'));
  };
  EXPECT_EQ(copy(source, scratch / "to/x").failed, 1);
  EXPECT_EQ(read(scratch / "to"), Tree());
}

TEST_F(Copying, TheJournalSparesReadsAndItsDamageCostsOnlyThose) {
  server->has_checksums = false;
  write(server->at("from"), {{"a", "1"}, {"b", "2"}});
  copy(server->at("from"), server->at("to"));
  std::atomic<int> reads = 0;
  server->fault = [&](std::string_view operation, const std::string&) {
    reads += operation == "read" ? 1 : 0;
  };
  EXPECT_EQ(copy(server->at("from"), server->at("to")).skipped, 2);
  EXPECT_EQ(reads, 0);
  (scratch / "cache/copies-v1/finished").write(random_bytes(kMiB, 1));
  EXPECT_EQ(copy(server->at("from"), server->at("to")).skipped, 2);
  EXPECT_EQ(reads, 4);
}

TEST_F(Copying, ALargeDestinationIsListedAndNotLookedUpFileByFile) {
  Tree tree{{"manifest.json", "same"}};
  for (int i = 0; i < 1000; ++i) tree[std::to_string(i)] = "1";
  write(server->at("to"), tree);
  tree["999"] = tree["new"] = "2";
  write(server->at("from"), tree);
  std::atomic<int> look_ups = 0;
  server->fault = [&](std::string_view operation, const std::string&) {
    look_ups += operation == "stat" ? 1 : 0;
  };
  EXPECT_EQ(copy(server->at("from"), server->at("to")).copied, 3);
  EXPECT_EQ(read(server->at("to")), tree);
  EXPECT_LT(look_ups, 120);
}

TEST_F(Copying, KeysThatAFileSystemCannotHoldAreReportedAndStayInside) {
  options.jobs = 1;
  write(server->at("from"), {{"../../out", "x"},
                             {"/root", "x"},
                             {"a//b", "x"},
                             {"./c", "x"},
                             {"link/x", "x"},
                             {std::string(300, 'n'), "x"},
                             {"clash", "1"},
                             {"clash/below", "x"},
                             {"fine", "2"},
                             {std::string("nul\0l", 5), "x"}});
  fs::create_directories((scratch / "all/to").key);
  fs::create_directories((scratch / "all/elsewhere").key);
  fs::create_directory_symlink("../elsewhere", (scratch / "all/to/link").key);
  EXPECT_EQ(copy(server->at("from"), scratch / "all/to").failed, 8);
  EXPECT_EQ(read(scratch / "all"), (Tree{{"to/clash", "1"}, {"to/fine", "2"}}));
  EXPECT_FALSE((scratch / "out").stat());
}

TEST_F(Copying, AStoreThatRefusesEverythingIsNotAskedOnceForEachFile) {
  for (int i = 0; i < 500; ++i) (server->at("from") / std::to_string(i)).write("x");
  for (const bool answers_look_ups : {true, false}) {
    std::atomic<int> refusals = 0;
    server->fault = [&](std::string_view operation, const std::string& key) {
      if (operation == "commit" || (!answers_look_ups && refusals > 0)) {
        refusals += operation == "commit" ? 1 : 0;
        throw Error(Code::kIo, "{}: is denied", key);
      }
    };
    EXPECT_TRUE(fails([&] { copy(server->at("from"), server->at("to")); }, Code::kIo, "denied"));
    EXPECT_LE(refusals, answers_look_ups ? 30 : 4);
  }
}

TEST_F(Copying, ClearingSparesALiveWriter) {
  const Place file = scratch / "deep/er/x";
  const auto writer = file.create();
  writer->append("alive");
  file.store->clear_abandoned(scratch.place().key, Duration::zero());
  writer->commit();
  (scratch / "deep/.foreign.headrace-tmp").write("");
  file.store->clear_abandoned(scratch.place().key, std::chrono::hours(1));
  EXPECT_EQ(read(scratch / "deep").size(), 2);
  file.store->clear_abandoned(scratch.place().key, Duration::zero());
  EXPECT_EQ(read(scratch / "deep"), (Tree{{"er/x", "alive"}}));
}

TEST_F(Copying, OnlyFoldersThatAreWrittenInAreCleared) {
  write(scratch / "from", {{"sub/x", "1"}});
  for (const char* name : {"to/sub/.a.headrace-tmp", "to/sub/other/.a.headrace-tmp"}) {
    (scratch / name).write("");
    fs::last_write_time((scratch / name).key,
                        fs::file_time_type::clock::now() - std::chrono::hours(7));
  }
  copy(scratch / "from", scratch / "to");
  EXPECT_EQ(read(scratch / "to"), (Tree{{"sub/x", "1"}, {"sub/other/.a.headrace-tmp", ""}}));
}

TEST_F(Copying, WhatAnotherWriterPutsThereAfterTheCommitIsKept) {
  server->at("from").write("ours");
  bool has_landed = false;
  bool is_replaced = false;
  server->fault = [&](std::string_view operation, const std::string&) {
    has_landed = has_landed || operation == "commit";
    if (operation == "stat" && has_landed && !std::exchange(is_replaced, true)) {
      server->at("to/x").write("theirs");
    }
  };
  EXPECT_EQ(copy(server->at("from"), server->at("to/x")).failed, 1);
  EXPECT_EQ(errors, "s3://fake/to/x: was replaced by another writer");
  EXPECT_EQ(read(server->at("to")), (Tree{{"x", "theirs"}}));
}

TEST_F(Copying, AWriterKnowsTheVersionThatItMade) {
  const auto writer = (scratch / "x").create();
  writer->append("1");
  writer->commit();
  EXPECT_EQ(writer->version(), (scratch / "x").open()->info().version);
}

TEST_F(Copying, NoSourceIsOverwrittenByAnother) {
  options.jobs = 1;
  for (const Place& top : {scratch / "a", server->at("a")}) {
    write(top, {{"b/x", "1"}, {"b/b/x", "2"}});
    EXPECT_EQ(copy(top / "b/*", top).failed, 1);
    EXPECT_TRUE(fails([&] { copy(top / "b/**/x", top); }, Code::kUsage, "another source"));
    EXPECT_EQ(read(top), (Tree{{"x", "1"}, {"b/x", "1"}, {"b/b/x", "2"}}));
  }
}

TEST_F(Copying, OneDeniedSourceIsNoOutage) {
  write(server->at("from"), {{"a", "1"}, {"b", "2"}, {"c", "3"}});
  server->fault = [](std::string_view, const std::string& key) {
    if (key.ends_with("from/b")) throw Error(Code::kIo, "{}: is denied", key);
  };
  const CopySummary matched = copy(server->at("from/*"), scratch / "matched");
  EXPECT_EQ(std::pair(matched.copied, matched.failed), std::pair(2UL, 1UL));
  const CopySummary named = copy_places({"s3://fake/from/a", "s3://fake/from/b"},
                                        (scratch / "named").key, server->opener(), options, {});
  EXPECT_EQ(std::pair(named.copied, named.failed), std::pair(1UL, 1UL));
}

TEST(Summing, TheCrcsHaveTheirCheckValuesWhereverTheBytesAreCut) {
  const std::string_view text = "123456789";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    Summer summer({.crc32 = true, .crc64nvme = true});
    summer.update(text.substr(0, cut));
    summer.update(text.substr(cut));
    const StoredChecksums sums = summer.finish().stored;
    EXPECT_EQ(sums.crc32, 0xcbf43926U);
    EXPECT_EQ(sums.crc64nvme, 0xae8b14860a799888U);
  }
}

class RemovingRemotely : public Copying {
 protected:
  RemoveSummary remove(const std::string& name) {
    return remove_places({server->at(name).key}, server->opener(), {.recursive = true},
                         {.failed = [&](const Error& problem) { errors += problem.what(); }});
  }

  void deny(const std::string& ending) {
    server->fault = [ending](std::string_view operation, const std::string& key) {
      if (operation == "remove" && key.ends_with(ending)) throw Error(Code::kIo, "{};", key);
    };
  }
};

TEST_F(RemovingRemotely, AnEmptyPartOfAPatternIsRefused) {
  write(server->at("runs"), {{"a/tmp", "1"}, {"a/deep/tmp", "2"}});
  for (const char* pattern : {"runs/*//tmp", "runs//*"}) {
    EXPECT_TRUE(fails([&] { remove(pattern); }, Code::kUsage, "empty part"));
  }
  EXPECT_EQ(read(server->at("runs")).size(), 2);
}

TEST_F(RemovingRemotely, AFilteredWalkLosesNoMatch) {
  write(server->at("d"), {{"a/x.txt/inner", "1"}, {"a/y.txt", "2"}, {"a/z", "3"}});
  EXPECT_EQ(find_files(server->at("d/**/*.txt")).size(), 2);
  EXPECT_EQ(remove("d/**/*.txt").files, 2);
  EXPECT_EQ(read(server->at("d")), (Tree{{"a/z", "3"}}));
}

TEST_F(RemovingRemotely, EachKeyOfABatchIsCounted) {
  for (int i = 10; i < 40; ++i) (server->at("d") / std::to_string(i)).write("x");
  deny("7");
  const RemoveSummary summary = remove("d");
  EXPECT_EQ(std::pair(summary.files, summary.failed), std::pair(27UL, 3UL));
  EXPECT_EQ(errors, "s3://fake/d/17;s3://fake/d/27;s3://fake/d/37;");
}

TEST_F(RemovingRemotely, AManifestThatStaysKeepsItsFiles) {
  const Tree dataset{{"set/a", "1"}, {"set/manifest.json", "2"}, {"set/sub/z", "3"}};
  deny("manifest.json");
  for (const char* name : {"d", "d/**"}) {
    write(server->at("d"), dataset);
    server->at("d/set2").write("4");
    EXPECT_EQ(remove(name).files, 1);
    EXPECT_EQ(read(server->at("d")), dataset);
  }
}

TEST(Removing, WhatASlipMakesOfAPlaceIsRefused) {
  const Opener opener = std::make_shared<FakeServer>()->opener();
  for (const char* typed : {"/", "//", "/*", "/**", "s3://fake/", ".", "x/..", "x/./"}) {
    EXPECT_TRUE(fails([&] { refuse_precious(typed, opener(typed)); }, Code::kUsage, "never"))
        << typed;
  }
  for (const char* typed : {"/no/such", "s3://fake/*", "x/..."}) {
    EXPECT_NO_THROW(refuse_precious(typed, opener(typed)));
  }
}

}  // namespace
}  // namespace headrace
