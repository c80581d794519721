#include <gtest/gtest.h>

#include "support/fake_server.h"
#include "support/files.h"

namespace headrace {
namespace {

class RemotePrepare : public testing::Test {
 protected:
  RemotePrepare() { server->at("in/a.jsonl").write(as_jsonl(random_texts(60, 100, 1)) + "oops\n"); }

  // Whether it succeeded.
  bool run(const std::string& output, bool eos) {
    try {
      prepare_quietly({.inputs = {server->at("in").key},
                       .output = output,
                       .tokenizer = {"bytes"},
                       .on_error = "skip",
                       .eos = eos,
                       .shard_bytes = 2000,
                       .threads = 1},
                      server->opener());
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>();
  Scratch scratch;
};

TEST_F(RemotePrepare, GoesOnAfterADeathAtEveryWriteAndEqualsALocalRun) {
  ASSERT_TRUE(run(scratch.place().key, true));
  for (int fatal = 0;; ++fatal) {
    const std::string output = server->at(std::to_string(fatal)).key;
    int writes = 0;
    server->fault = [&](std::string_view operation, const std::string& key) {
      if ((operation == "commit" || operation == "remove") && writes++ >= fatal) {
        throw Error(Code::kIo, "{}: is dead", key);
      }
    };
    const bool finished = run(output, true);
    server->fault = [](std::string_view, const std::string&) {};
    ASSERT_TRUE(run(output, true)) << fatal;
    ASSERT_EQ(server->contents(output), contents_of(scratch.place())) << fatal;
    if (finished) {
      ASSERT_GT(fatal, 15);
      break;
    }
  }
}

TEST_F(RemotePrepare, ARivalAtAnyMomentLeavesTheDatasetOfWhicheverSucceeds) {
  ASSERT_TRUE(run((scratch / "first").key, true) && run((scratch / "rival").key, false));
  for (int moment = 0;; ++moment) {
    SCOPED_TRACE(moment);
    const std::string output = server->at(std::to_string(moment)).key;
    int steps = 0;
    bool rival_won = false;
    server->fault = [&](std::string_view, const std::string& key) {
      if (key.starts_with(output) && steps++ == moment) rival_won = run(output, false);
    };
    const bool first_won = run(output, true);
    server->fault = [](std::string_view, const std::string&) {};
    ASSERT_NE(first_won, rival_won);
    // The loser's last words may be left over, and the next run tidies them away.
    ASSERT_TRUE(run(output, first_won));
    ASSERT_EQ(server->contents(output), contents_of(scratch / (first_won ? "first" : "rival")));
    if (steps <= moment) break;
  }
}

}  // namespace
}  // namespace headrace
