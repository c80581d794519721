#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>

#include "open/opener.h"
#include "support/faulty_store.h"
#include "support/files.h"

namespace headrace {
namespace {

class Prepare : public testing::Test {
 protected:
  // Several shards, with empty and bad records among them.
  Prepare() {
    (folder / "in/a.jsonl")
        .write(as_jsonl(random_texts(30, 100, 1)) + "oops\n\n" + as_jsonl({""}) +
               as_jsonl(random_texts(30, 100, 2)));
    (folder / "in/b.txt").write("one\r\ndocument");
    (folder / "in/c.jsonl").write(as_jsonl(random_texts(30, 100, 3)) + "{}");
  }

  PrepareOptions options(const char* output) const {
    return {.inputs = {(folder / "in").key},
            .output = (folder / output).key,
            .tokenizer = {"bytes"},
            .on_error = "skip",
            .shard_bytes = 2000};
  }

  Scratch folder;
};

TEST_F(Prepare, GoesOnAfterAFailureAtEveryWriteAndEqualsAnUnbrokenRun) {
  ASSERT_GT(prepare_quietly(options("unbroken"), make_opener()).shards.size(), 3U);
  // A full disk fails one call. After a kill nothing more happens, clean-up included.
  for (const bool killed : {false, true}) {
    for (int fatal = 0;; ++fatal) {
      SCOPED_TRACE(fatal);
      std::filesystem::remove_all((folder / "out").key);
      int writes = 0;
      const Opener opener = faulty_opener([&](std::string_view operation, const std::string& key) {
        if (operation == "read") return;
        const int number = writes++;
        if (killed ? number >= fatal : number == fatal) throw system_error(ENOSPC, "write", key);
      });
      if (!fails([&] { prepare_quietly(options("out"), opener); }, Code::kIo, "No space left")) {
        ASSERT_GT(fatal, 40);
        ASSERT_EQ(writes, fatal);
        break;
      }
      if (!(folder / "out" / kManifestName).stat()) {
        ASSERT_TRUE(fails([&] { Dataset(folder / "out").tokens(); }, Code::kNotFound));
      }
      prepare_quietly(options("out"), make_opener());
      ASSERT_EQ(contents_of(folder / "out"), contents_of(folder / "unbroken"));
    }
  }
}

TEST_F(Prepare, KeepsTheShardsBeforeAMendedFileAndNoOthers) {
  const auto stop_at_the_end = faulty_opener([](std::string_view, const std::string& key) {
    if (key.ends_with(kManifestName)) throw Error(Code::kCancelled, "stopped");
  });
  ASSERT_TRUE(fails([&] { prepare_quietly(options("out"), stop_at_the_end); }, Code::kCancelled));
  (folder / "in/c.jsonl").write(as_jsonl(random_texts(10, 100, 4)));
  std::atomic<bool> rewrote_first = false;
  prepare_quietly(options("out"),
                  faulty_opener([&](std::string_view operation, const std::string& key) {
                    if (operation == "commit" && key.ends_with("00000.bin")) rewrote_first = true;
                  }));
  EXPECT_FALSE(rewrote_first);
  prepare_quietly(options("unbroken"), make_opener());
  EXPECT_EQ(contents_of(folder / "out"), contents_of(folder / "unbroken"));
}

TEST_F(Prepare, ARerunWithOtherOptionsStartsAgain) {
  const auto stop = faulty_opener([](std::string_view, const std::string& key) {
    if (key.ends_with("00002.sum")) throw Error(Code::kCancelled, "stopped");
  });
  ASSERT_TRUE(fails([&] { prepare_quietly(options("out"), stop); }, Code::kCancelled));
  for (const char* output : {"out", "unbroken"}) {
    PrepareOptions other = options(output);
    other.eos = false;
    prepare_quietly(other, make_opener());
  }
  EXPECT_EQ(contents_of(folder / "out"), contents_of(folder / "unbroken"));
}

TEST_F(Prepare, GivesTheSameFilesOnAnyNumberOfThreads) {
  (folder / "in/d.jsonl").write(as_jsonl(random_texts(20'000, 300, 5)));
  for (const unsigned threads : {1U, 2U, 7U}) {
    PrepareOptions wanted = options(std::to_string(threads).c_str());
    wanted.threads = threads;
    wanted.shard_bytes = kMiB;
    prepare_quietly(wanted, make_opener());
    EXPECT_TRUE(contents_of(folder / std::to_string(threads)) == contents_of(folder / "1"));
  }
}

TEST_F(Prepare, AFailingDiskIsNeverTakenForABadRecord) {
  const auto unreadable = faulty_opener([](std::string_view operation, const std::string& key) {
    if (operation == "read" && key.ends_with("c.jsonl")) throw system_error(EIO, "read", key);
  });
  EXPECT_TRUE(fails([&] { prepare_quietly(options("out"), unreadable); }, Code::kIo, "c.jsonl"));
}

TEST_F(Prepare, AnIdOutsideTheVocabularyIsAnErrorAndNeverWraps) {
  const Plugins plugins{.load_tokenizer = [](const TokenizerOptions&) {
    return Tokenizer{.info = {.name = "liar", .vocab_size = 1000, .eos_id = 0},
                     .encode = [](std::span<const std::string_view> texts) {
                       return Encoded{std::vector<uint32_t>(texts.size(), 65'536 + 5),
                                      std::vector<uint32_t>(texts.size(), 1)};
                     }};
  }};
  PrepareOptions wanted = options("out");
  wanted.tokenizer.name = "liar";
  EXPECT_TRUE(
      fails([&] { prepare_quietly(wanted, make_opener(), plugins); }, Code::kInvalid, "65541"));
  EXPECT_FALSE((folder / "out").stat());
}

}  // namespace
}  // namespace headrace
