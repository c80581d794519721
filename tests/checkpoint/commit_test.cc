#include <filesystem>

#include "checkpoint/recovery.h"
#include "support/checkpoints.h"
#include "support/fake_server.h"
#include "support/faulty_store.h"
#include "support/files.h"

namespace headrace::checkpoint {
namespace {

using Steps = std::vector<uint64_t>;
using namespace std::chrono_literals;

SaverOptions keeping(uint64_t last, Duration timeout = 60s) {
  return {.commit = {.retention = {.keep_last = last}, .timeout = timeout}};
}

// As if it had all been written a day ago.
void age(const Place& place) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(place.key)) {
    std::filesystem::last_write_time(entry, entry.last_write_time() - 24h);
  }
}

// From its n-th change on, the store does nothing more: what a killed job leaves.
class Mortal {
 public:
  explicit Mortal(int64_t changes) : left_(changes) {}

  Place view_of(const Place& place) {
    return faulty_opener([this](std::string_view operation, const std::string& key) {
      if ((operation == "commit" || operation == "remove") && --left_ < 0) {
        throw Error(Code::kIo, "{}: the job is dead", key);
      }
    })(place.key);
  }
  bool has_died() const { return left_ < 0; }

 private:
  std::atomic<int64_t> left_;
};

void recover(const Place& place, const Place& local) {
  Recovery recovery(place, local, keeping(1).commit);
  recovery.drain();
  recovery.commit();
  recovery.discard();
}

bool contains(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

class CheckpointCommit : public testing::Test {
 protected:
  Scratch scratch;
  Place place = scratch / "run";
  State old_state = random_state(1, 2);
  State new_state = random_state(2, 2);
};

TEST_F(CheckpointCommit, DeathAtAnyStepLeavesTheOldOrTheNewAndIsClearedLater) {
  for (const uint64_t step : {1, 2}) {
    std::set<bool> outcomes;
    for (int64_t changes = 0;; ++changes) {
      SCOPED_TRACE(changes);
      const Scratch run;
      ASSERT_TRUE(Job(run.place(), 2).saves(1, old_state));
      Mortal mortal(changes);
      const auto failures =
          Job(mortal.view_of(run.place()), 2, keeping(1, 100ms)).save(step, new_state);
      const bool is_new = holds(*open_checkpoint(run.place(), {}), new_state);
      EXPECT_TRUE(is_new || holds(*open_checkpoint(run.place(), {}), old_state));
      EXPECT_TRUE(is_new || (!failures[0].empty() && !failures[1].empty()));
      outcomes.insert(is_new);

      age(run.place());
      ASSERT_TRUE(Job(run.place(), 1, keeping(1)).saves(3, random_state(3, 1)));
      EXPECT_EQ(count_folders(run.place()), 1U);
      EXPECT_TRUE(contents_of(run / kHoldsName).empty());
      EXPECT_TRUE(run.place().store->list((run / kWorkName).key).empty());
      if (!mortal.has_died()) break;
    }
    EXPECT_EQ(outcomes.size(), 2U);
  }
}

TEST_F(CheckpointCommit, TwoJobsSavingOneStepDoNotMix) {
  for (uint64_t round = 0; round < seeds(10); ++round) {
    parallel_for(2, 2, [&](size_t job) {
      EXPECT_TRUE(Job(place, 2, keeping(1)).saves(7, job == 0 ? old_state : new_state));
    });
    const auto opened = open_checkpoint(place, 7);
    EXPECT_TRUE(holds(*opened, old_state) || holds(*opened, new_state));
  }
}

TEST_F(CheckpointCommit, AMissingRankIsNamedAndTheNextSaveSucceeds) {
  const State state = random_state(4, 3);
  Job job(place, 3, keeping(2, 1s));
  for (const uint32_t absent : {0, 2}) {
    const auto failures = job.save(absent, state, absent);
    for (uint32_t rank = 0; rank < 3; ++rank) {
      EXPECT_EQ(contains(failures[rank], fmt::format("rank {} did not save", absent)),
                rank != absent)
          << failures[rank];
    }
  }
  EXPECT_EQ(steps_in(place), Steps());
  age(place);
  ASSERT_TRUE(job.saves(5, state));
  EXPECT_TRUE(holds(*open_checkpoint(place, {}), state));
  EXPECT_EQ(count_folders(place), 1U);
}

TEST_F(CheckpointCommit, OneRanksFailureReachesAllAndCostsNoGoodCheckpoint) {
  std::atomic<bool> is_full = false;
  const Opener opener = faulty_opener([&](std::string_view operation, const std::string& key) {
    if (is_full && operation == "commit" && key.ends_with("rank-00001.json")) {
      throw Error(Code::kIo, "{}: no space", key);
    }
  });
  Job job(opener(place.key), 2, keeping(1));
  ASSERT_TRUE(job.saves(1, old_state));
  is_full = true;
  const auto failures = job.save(2, new_state);
  EXPECT_TRUE(contains(failures[0], "rank 1 could not save step 2")) << failures[0];
  EXPECT_TRUE(contains(failures[1], "no space")) << failures[1];
  EXPECT_TRUE(holds(*open_checkpoint(place, {}), old_state));
  EXPECT_EQ(count_folders(place), 1U);
}

TEST_F(CheckpointCommit, AHoleInATensorIsNeverCommitted) {
  old_state[0].chunks = {{{{0, 0}, {30, 47}}, 0}, {{{31, 0}, {30, 47}}, 1}};
  for (const std::string& failure : Job(place, 2).save(1, old_state)) {
    EXPECT_TRUE(contains(failure, "do not make up tensor 'model.t0")) << failure;
  }
  EXPECT_EQ(steps_in(place), Steps());
}

TEST_F(CheckpointCommit, AFileThatVanishesBeforeTheCommitStopsIt) {
  const Opener opener = faulty_opener([](std::string_view operation, const std::string& key) {
    if (operation == "commit" && key.ends_with(kManifestName)) {
      std::filesystem::remove(std::filesystem::path(key).replace_filename(own_name(1)));
    }
  });
  ASSERT_TRUE(Job(place, 2).saves(1, old_state));
  EXPECT_TRUE(contains(Job(opener(place.key), 2, keeping(1)).save(2, new_state)[1], "was removed"));
  EXPECT_EQ(steps_in(place), Steps({1}));
}

TEST_F(CheckpointCommit, ARecordIsWithdrawnIfAFileVanishesWhileItIsMade) {
  const Opener opener = faulty_opener([&](std::string_view operation, const std::string& key) {
    if (operation != "commit" || !contains(key, "/commits/")) return;
    for (const auto& entry : std::filesystem::directory_iterator(place.key)) {
      const auto attempt = Attempt::named(entry.path().filename().string());
      if (attempt && attempt->step == 2) std::filesystem::remove(entry.path() / own_name(1));
    }
  });
  // The first time no record is left, and the folder must not pass for one that was copied here.
  for (const Steps& before : {Steps(), Steps({1})}) {
    for (const std::string& failure : Job(opener(place.key), 2, keeping(1)).save(2, new_state)) {
      EXPECT_TRUE(contains(failure, "was removed")) << failure;
    }
    ASSERT_EQ(steps_in(place), before);
    EXPECT_EQ(list_checkpoints(place).size(), before.size());
    EXPECT_TRUE(before.empty() || holds(*open_checkpoint(place, {}), old_state));
    age(place);
    ASSERT_TRUE(Job(place, 2, keeping(1)).saves(1, old_state));
    EXPECT_EQ(count_folders(place), 1U);
  }
}

TEST_F(CheckpointCommit, RetentionSparesPinsAndLeasesUntilTheyEnd) {
  Job job(place, 2, keeping(1));
  ASSERT_TRUE(job.saves(1, old_state));
  pin(place, 1, true);
  ASSERT_TRUE(job.saves(2, old_state));
  auto leased = open_checkpoint(place, 2);
  ASSERT_TRUE(job.saves(3, old_state));
  const auto unleased = open_checkpoint(place, 3, std::nullopt);
  ASSERT_TRUE(job.saves(4, new_state));
  EXPECT_EQ(steps_in(place), Steps({1, 2, 4}));
  EXPECT_TRUE(holds(*leased, old_state));
  EXPECT_TRUE(fails([&] { holds(*unleased, old_state); }, Code::kNotFound, "was removed"));
  age(place);  // The reader has gone silent.
  ASSERT_TRUE(job.saves(5, new_state));
  EXPECT_EQ(steps_in(place), Steps({1, 5}));
  pin(place, 1, false);
  ASSERT_TRUE(job.saves(6, new_state));
  EXPECT_EQ(steps_in(place), Steps({6}));
}

TEST_F(CheckpointCommit, ALeaseIsRenewed) {
  Job job(place, 2, keeping(1));
  ASSERT_TRUE(job.saves(1, old_state));
  const auto leased = open_checkpoint(place, 1, 1s);
  std::this_thread::sleep_for(2500ms);
  ASSERT_TRUE(job.saves(2, new_state));
  EXPECT_EQ(steps_in(place), Steps({1, 2}));
}

TEST_F(CheckpointCommit, ClearingSparesWhatIsNotItsOwnOrNotYetIdle) {
  ASSERT_TRUE(Job(place, 2).saves(1, old_state));
  const Place by_hand = choose(place, 1).folder;
  Commits(place).record_of(1).remove();
  (place / "notes/step-1").write("mine");
  ASSERT_TRUE(Job(place, 2).saves(2, old_state));
  const Place annotated = choose(place, 2).folder;
  (annotated / "scores.txt").write("mine");
  age(place);
  const Place fresh = place / Attempt{9, new_run()}.name() / shard_name("model", 1);
  fresh.write("on its way");
  ASSERT_TRUE(Job(place, 2, keeping(1)).saves(3, new_state));
  EXPECT_TRUE(holds(*open_checkpoint(by_hand, {}), old_state));
  EXPECT_TRUE(fresh.stat() && (place / "notes/step-1").stat());
  EXPECT_EQ(contents_of(annotated).size(), 1U);
}

TEST_F(CheckpointCommit, ADamagedRecordIsReportedAndItsCheckpointKept) {
  Job job(place, 2, keeping(2));
  ASSERT_TRUE(job.saves(1, old_state));
  ASSERT_TRUE(job.saves(2, new_state));
  const Place folder = choose(place, 2).folder;
  flip_bit(Commits(place).record_of(2), 20);
  EXPECT_TRUE(fails([&] { choose(place, {}); }, Code::kCorrupt, "0000000002.json"));
  age(place);
  ASSERT_TRUE(job.saves(3, old_state));
  EXPECT_TRUE(holds(*open_checkpoint(place, 1), old_state));
  EXPECT_TRUE(holds(*open_checkpoint(folder, {}), new_state));
}

TEST_F(CheckpointCommit, ADrainThatDiesAtAnyStepIsFinishedFromTheLocalDisk) {
  for (int64_t changes = 0;; ++changes) {
    SCOPED_TRACE(changes);
    const Scratch run;
    SaverOptions options = keeping(1, 100ms);
    options.local = run / "local";
    ASSERT_TRUE(Job(run / "far", 2).saves(1, old_state));
    Mortal mortal(changes);
    Job(mortal.view_of(run / "far"), 2, options).save(2, new_state);
    const auto before = open_checkpoint(run / "far", {}, std::nullopt);
    EXPECT_TRUE(holds(*before, before->manifest().step == 1 ? old_state : new_state));
    recover(run / "far", run / "local");
    EXPECT_TRUE(holds(*open_checkpoint(run / "far", {}), new_state));
    const Place spools = spools_of(run / "local", run / "far");
    EXPECT_TRUE(spools.store->list(spools.key).empty());
    if (!mortal.has_died()) break;
  }
}

TEST_F(CheckpointCommit, TwoSpoolsAreBothFinished) {
  const Opener refusing = faulty_opener([](std::string_view, const std::string& key) {
    if (contains(key, "/commits/")) throw Error(Code::kIo, "{}: an outage", key);
  });
  {
    Job job(refusing(place.key), 2, {.local = scratch / "local"});
    job.save(1, old_state);
    job.save(2, new_state);
  }
  age(place);
  recover(place, scratch / "local");
  EXPECT_TRUE(holds(*open_checkpoint(place, {}), new_state));
}

TEST_F(CheckpointCommit, ProcessesThatRaceForSpoolsNeverCommitAnOlderSaveLast) {
  const Place local = scratch / "local";
  const State newer = random_state(2, 1);
  {
    Mortal mortal(0);
    Job job(mortal.view_of(place), 1, {.local = local});
    job.save(1, random_state(1, 1));
    job.save(2, newer);
  }
  const Place spools = spools_of(local, place);
  auto older = spools.store->claim(spools.store->list(spools.key).at(0).key);
  Recovery first(place, local, keeping(1).commit);
  older.reset();
  Recovery second(place, local, keeping(1).commit);
  for (Recovery* recovery : {&first, &second}) recovery->drain();
  for (Recovery* recovery : {&first, &second}) recovery->commit();
  EXPECT_EQ(choose(place, {}).commit.step, 2U);
  EXPECT_TRUE(holds(*open_checkpoint(place, {}), newer));
}

TEST_F(CheckpointCommit, ASpoolCountsOnlyIfItIsWholeSoundAndNotOutdated) {
  const Place spools = spools_of(scratch / "local", place);
  const auto strand = [&](uint64_t step) {
    Mortal mortal(0);
    SaverOptions options = keeping(1, 100ms);
    options.local = scratch / "local";
    Job(mortal.view_of(place), 2, options).save(step, new_state);
    return Place{spools.store, spools.store->list(spools.key).at(1).key};
  };
  std::filesystem::remove_all(strand(1).key);
  recover(place, scratch / "local");
  flip_bit(strand(2) / own_name(1), 30);
  recover(place, scratch / "local");
  EXPECT_EQ(steps_in(place), Steps());
  strand(3);
  std::this_thread::sleep_for(2ms);
  ASSERT_TRUE(Job(place, 2).saves(4, old_state));
  recover(place, scratch / "local");
  EXPECT_EQ(steps_in(place), Steps({4}));
}

// Past 200 ranks the committer lists by the names' starts.
TEST(Commit, OfManyRanksFindsEveryReceiptAndMissesNoFile) {
  constexpr uint32_t kRanks = 1010;
  for (const std::string_view lost : {"", "model-01009.safetensors.sum"}) {
    const Place place = std::make_shared<FakeServer>()->at("run");
    const Attempt attempt{1, new_run()};
    Committer committer(place, {});
    for (uint32_t rank = 0; rank < kRanks; ++rank) {
      Snapshot snapshot;
      snapshot.entries.push_back({.name = "model.w",
                                  .dtype = dtype_named("U8").value_or(DType()),
                                  .shape = {kRanks},
                                  .group = "model"});
      snapshot.pieces.push_back({0, {{rank}, {1}}});
      const std::vector<ShardPlan> plans = plan_shards(snapshot, {}, rank);
      const Place shard = place / attempt.name() / plans[0].name;
      shard.write(std::string(plans[0].bytes(), 'x'));
      shard.with_suffix(kSumsSuffix).write("");
      committer.leave_receipt(attempt,
                              encode_receipt({attempt.name(), rank, kRanks}, snapshot, plans) +
                                  encode_declaration(snapshot));
    }
    if (!lost.empty()) (place / attempt.name() / lost).remove();
    const std::string flaw = committer.commit_if_whole(attempt, kRanks);
    EXPECT_EQ(flaw.empty(), lost.empty()) << flaw;
    EXPECT_NE(flaw.find(lost), std::string::npos) << flaw;
    EXPECT_EQ(committer.commits().size(), lost.empty() ? 1 : 0);
  }
}

}  // namespace
}  // namespace headrace::checkpoint
