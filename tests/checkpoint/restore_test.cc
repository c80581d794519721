#include "checkpoint/merge.h"
#include "support/checkpoints.h"
#include "support/files.h"
#include "support/remote_store.h"

namespace headrace::checkpoint {
namespace {

State rows_state(uint64_t tensors, const Shape& shape) {
  State state(tensors);
  for (size_t number = 0; number < tensors; ++number) {
    state[number].entry = {
        .name = fmt::format("model.{}", number), .shape = shape, .group = "model"};
    state[number].bytes = random_bytes(volume(shape), number);
  }
  return state;
}

TEST(CheckpointRestore, AnyBoxOfAnyShardingComesBack) {
  for (uint64_t seed = 0; seed < seeds(40); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Scratch scratch;
    const auto ranks = static_cast<uint32_t>(dice.between(1, 5));
    const State state = random_state(seed, ranks);
    ASSERT_TRUE(Job(scratch.place(), ranks).saves(seed, state));

    const Opener opener = remote_opener(std::make_shared<Traffic>());
    const auto opened =
        open_checkpoint(dice.one_in(2) ? scratch.place() : opener(far(scratch.place())), {});
    EXPECT_EQ(opened->manifest().entries.back().value, "0");
    EXPECT_EQ(opened->own_values(ranks - 1), std::to_string(ranks - 1));
    EXPECT_EQ(opened->verify(0, 1, [](uint64_t, uint64_t) {}), std::vector<std::string>());
    std::vector<std::string> expected(3 * state.size());
    std::vector<std::string> read(expected.size());
    std::vector<Want> wants;
    for (size_t i = 0; i < expected.size(); ++i) {
      const Box box = random_box(dice, state[i / 3].entry.shape);
      const std::string all = bytes_in(state[i / 3], box);
      const uint64_t offset = i % 3 == 0 ? dice.between(0, all.size()) : 0;
      expected[i] = all.substr(offset, i % 3 == 0 ? dice.between(0, all.size()) : all.size());
      read[i].resize(expected[i].size());
      wants.push_back({i / 3, box, read[i], offset});
    }
    opened->read(wants);
    EXPECT_TRUE(read == expected);
  }
}

TEST(CheckpointRestore, ReplicasWriteEachTensorOnceAndEvenly) {
  const Scratch scratch;
  ASSERT_TRUE(Job(scratch.place(), 4).saves(1, rows_state(40, {100, 1000})));
  const Place folder = choose(scratch.place(), {}).folder;
  for (uint32_t rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(read_header(*(folder / shard_name("model", rank)).open()).size(), 10U);
  }
}

TEST(CheckpointRestore, NoFlippedBitOrMissingFileGoesUnnoticed) {
  const Scratch scratch;
  const State state = random_state(3, 3);
  ASSERT_TRUE(Job(scratch.place(), 3).saves(1, state));
  const Place folder = choose(scratch.place(), {}).folder;
  const auto read_all = [&] {
    Checkpoint opened(folder, std::nullopt);
    for (uint32_t rank = 0; rank < 3; ++rank) opened.own_values(rank);
    EXPECT_TRUE(holds(opened, state));
    // A shard that has only empty tensors is never read.
    const auto problems = opened.verify(0, 1, [](uint64_t, uint64_t) {});
    if (!problems.empty()) throw Error(Code::kCorrupt, "{}", problems[0]);
  };
  Dice dice(1);
  for (const auto& [name, bytes] : contents_of(folder)) {
    SCOPED_TRACE(name);
    const std::string shard = name.substr(0, name.rfind(kSumsSuffix));
    for (uint64_t flips = 0; flips < seeds(12); ++flips) {
      // The last byte of a document is a newline.
      const uint64_t last = bytes.size() - (name.ends_with(".json") ? 2 : 1);
      const uint64_t at =
          flips == 0 ? last : dice.between(0, flips < 4 ? std::min<uint64_t>(99, last) : last);
      flip_bit(folder / name, at);
      EXPECT_TRUE(fails(read_all, Code::kCorrupt, shard)) << at;
      flip_bit(folder / name, at);
    }
    (folder / name).write(bytes.substr(0, bytes.size() - 2));
    EXPECT_TRUE(fails(read_all, Code::kCorrupt, name));
    (folder / name).remove();
    EXPECT_TRUE(fails(read_all, Code::kCorrupt, name));
    (folder / name).write(bytes);
  }
  read_all();
}

TEST(CheckpointRestore, AnotherCheckpointsFilesCannotPassForItsOwn) {
  const Scratch scratch;
  State state = rows_state(2, {100, 100});
  Job job(scratch.place(), 1);
  ASSERT_TRUE(job.saves(1, state));
  state[0].bytes[0] ^= 1;
  ASSERT_TRUE(job.saves(2, state));
  const Place latest = choose(scratch.place(), 2).folder;
  for (const auto& [name, bytes] : contents_of(choose(scratch.place(), 1).folder)) {
    if (name.starts_with("model")) (latest / name).write(bytes);
  }
  EXPECT_TRUE(fails([&] { holds(*open_checkpoint(scratch.place(), 2), state); }, Code::kCorrupt,
                    "another shard or checkpoint"));
}

TEST(CheckpointRestore, AnEighthOfTheRowsCostsLittleMore) {
  const Scratch scratch;
  const State state = rows_state(20, {1000, 999});
  ASSERT_TRUE(Job(scratch.place(), 1).saves(1, state));
  const auto traffic = std::make_shared<Traffic>();
  const auto opened = open_checkpoint(remote_opener(traffic)(far(scratch.place())), {});
  std::vector<std::string> read(state.size(), std::string(125 * 999, '\0'));
  std::vector<Want> wants(state.size());
  for (size_t i = 0; i < state.size(); ++i) wants[i] = {i, {{375, 0}, {125, 999}}, read[i]};
  opened->read(wants);
  EXPECT_EQ(read[7], state[7].bytes.substr(375 * 999, 125 * 999));
  EXPECT_LT(traffic->bytes, state.size() * read[0].size() * 11 / 10);
}

TEST(CheckpointRestore, BytesSpoiltOnTheWayAreReadAgain) {
  const Scratch scratch;
  const State state = rows_state(2, {100, 100});
  ASSERT_TRUE(Job(scratch.place(), 1).saves(1, state));
  const auto traffic = std::make_shared<Traffic>();
  std::atomic<int> reads = 0;
  traffic->hook = [&](const std::string& key, std::span<char> bytes) {
    if (key.ends_with(".safetensors") && reads++ % 2 == 0) bytes[9] ^= 1;
  };
  EXPECT_TRUE(holds(*open_checkpoint(remote_opener(traffic)(far(scratch.place())), {}), state));
  EXPECT_EQ(reads, 4);
}

TEST(CheckpointMerge, RequestsDoNotGrowWithTheTensors) {
  const auto requests = [](uint64_t tensors) {
    const Scratch scratch;
    State state = rows_state(tensors, {4, 4 * kMiB / 4 / tensors});
    for (Tensor& tensor : state) {
      for (uint32_t rank = 0; rank < 2; ++rank) {
        tensor.chunks.push_back({{{2 * rank, 0}, {2, tensor.entry.shape[1]}}, rank});
      }
    }
    EXPECT_TRUE(Job(scratch / "run", 2).saves(1, state));
    const auto traffic = std::make_shared<Traffic>();
    const auto opened = open_checkpoint(remote_opener(traffic)(far(scratch / "run")), {});
    merge(*opened, scratch / "out", {}, [](uint64_t, uint64_t) {});
    const auto file = (scratch / "out/model.safetensors").open();
    const Stored last = read_header(*file).back();
    EXPECT_EQ(read_range(*file, {last.begin, last.begin + last.bytes()}), state.back().bytes);
    return traffic->reads.load();
  };
  EXPECT_EQ(requests(2), requests(512));
}

}  // namespace
}  // namespace headrace::checkpoint
