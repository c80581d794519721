#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "checkpoint/import.h"
#include "checkpoint/sums.h"
#include "support/checkpoints.h"
#include "support/files.h"

namespace headrace::checkpoint {
namespace {

Layout read_layout(const Json& json, uint64_t ranks) {
  return {Field::adopt(json, "layout", Code::kCorrupt), ranks};
}

std::vector<std::pair<Box, uint32_t>> sorted(const std::vector<Chunk>& chunks) {
  std::vector<std::pair<Box, uint32_t>> pairs;
  pairs.reserve(chunks.size());
  for (const Chunk& chunk : chunks) pairs.emplace_back(chunk.box, chunk.rank);
  std::ranges::sort(pairs);
  return pairs;
}

std::string header_of(const std::string& json) {
  std::string header;
  append_value(header, json.size());
  return header + json;
}

TEST(CheckpointLayout, FindsTheChunksThatAPlainSearchFinds) {
  for (uint64_t seed = 0; seed < seeds(300); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto shape = dice.pick<Shape>({{1}, {40}, {12, 30}, {5, 8, 6}});
    std::vector<Chunk> chunks = random_chunks(dice, shape, 7);
    const Layout layout = read_layout(Layout(shape, chunks).as_json(), 7);
    const Box box = random_box(dice, shape);
    std::erase_if(chunks, [&](const Chunk& chunk) { return !overlap(chunk.box, box); });
    EXPECT_EQ(sorted(layout.overlapping(box)), sorted(chunks));
  }
}

TEST(CheckpointLayout, StaysSmallAtTwentyThousandRanks) {
  constexpr uint32_t kRows = 2500;
  constexpr uint32_t kColumns = 8;
  std::vector<Chunk> chunks;
  for (uint32_t rank = 0; rank < kRows * kColumns; ++rank) {
    const uint64_t row = rank / kColumns;
    chunks.push_back({{{row * 4, rank % kColumns * 16}, {row + 1 == kRows ? 3U : 4U, 16}}, rank});
  }
  const Layout layout({(4 * kRows) - 1, 16 * kColumns}, chunks);
  EXPECT_EQ(layout.flaw(), "");
  EXPECT_EQ(layout.chunk_count(), chunks.size());
  EXPECT_LT(dump_json(layout.as_json()).size(), 2000U);
}

TEST(CheckpointLayout, NamesHolesAndOverlaps) {
  EXPECT_EQ(Layout({8}, {{{{0}, {4}}, 0}}).flaw(), "its parts have 4 of its 8 elements");
  EXPECT_EQ(Layout({8}, {{{{0}, {5}}, 0}, {{{4}, {3}}, 1}}).flaw(),
            "its parts at [0] and [4] overlap");
  const Layout twice({8}, {{{{0}, {8}}, 3}, {{{0}, {8}}, 1}});
  EXPECT_EQ(twice.flaw(), "");
  EXPECT_EQ(twice.overlapping(whole({8})).at(0).rank, 1U);
  EXPECT_TRUE(fails([&] { read_layout(twice.as_json(), 1); }, Code::kCorrupt, "rank"));
}

TEST(CheckpointSums, DoNotDependOnHowTheFileIsDivided) {
  for (uint64_t seed = 0; seed < seeds(20); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    std::vector<Stored> tensors;
    for (uint64_t number = dice.between(1, 6); number > 0; --number) {
      tensors.push_back(
          {.name = std::to_string(number), .box = whole({dice.pick({0U, 1U, 513U, 300'001U})})});
    }
    std::string file = encode_header(tensors);
    Summer whole_file(file, tensors);
    Summer in_parts(file, tensors);
    file += random_bytes(tensors.back().begin + tensors.back().bytes() - file.size(), seed);
    whole_file.add(0, file);
    for (uint64_t end = file.size(); end > 0;) {
      const uint64_t begin = end - std::min(end, dice.between(1, 9000));
      in_parts.add(begin, std::string_view(file).substr(begin, end - begin));
      end = begin;
    }
    EXPECT_EQ(in_parts.encode(5), whole_file.encode(5));
  }
}

TEST(CheckpointSums, PiecesAreThoseOfVersion1) {
  EXPECT_EQ(piece_bytes(0), 512U);
  EXPECT_EQ(piece_bytes((2 * kMiB) - 1), 2 * kKiB);
  EXPECT_EQ(piece_bytes(2 * kMiB), 4 * kKiB);
  EXPECT_EQ(piece_bytes(kGiB), 32 * kKiB);
}

TEST(Safetensors, RefusesHeadersThatDoNotFitTheirFile) {
  const auto refuses = [](const std::string& members, uint64_t data_bytes, std::string_view words) {
    const std::string header = header_of("{" + members + "}");
    return fails(
        [&] { decode_header(header, {.key = "file", .size = header.size() + data_bytes}); },
        Code::kCorrupt, words);
  };
  const std::string good = R"("a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  EXPECT_TRUE(refuses(good, 7, "file: a lies past the end"));
  EXPECT_TRUE(refuses(good, 9, "1 bytes after its last tensor"));
  EXPECT_TRUE(
      refuses(good + R"(,"b":{"dtype":"U8","shape":[4],"data_offsets":[6,10]})", 10, "'b'"));
  EXPECT_TRUE(refuses(R"("a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]})", 8, "size"));
  EXPECT_TRUE(refuses(R"("a":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[0,3]})", 3, "dtype"));
  EXPECT_TRUE(
      refuses(R"("a":{"dtype":"F4","shape":[2,3],"data_offsets":[0,3]})", 3, "whole bytes"));
  EXPECT_TRUE(refuses(R"("a":{"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]})",
                      0, "too large"));
}

TEST(CheckpointManifest, ALaterVersionIsRefusedByName) {
  Json root = Json::parse(encode_manifest({.id = "a"}));
  root["version"] = 2;
  EXPECT_TRUE(fails([&] { decode_manifest(dump_json(root), "m"); }, Code::kCorrupt, "checksum"));
  EXPECT_TRUE(fails([&] { decode_manifest(seal(root), "m"); }, Code::kUnsupported, "version 2"));
}

TEST(CheckpointNames, OnlyAnAttemptsOwnSpellingIsOne) {
  const Attempt attempt{1234567890123, new_run(), 12};
  EXPECT_EQ(Attempt::named(attempt.name()).value_or(Attempt()).name(), attempt.name());
  for (const std::string& name : {attempt.name() + ".bak", "step-5-" + attempt.run + "-0",
                                  std::string("step-00000005"), std::string("-")}) {
    EXPECT_FALSE(Attempt::named(name)) << name;
  }
  EXPECT_EQ(step_in("checkpoint-500"), 500U);
  EXPECT_EQ(step_in("global_step20"), 20U);
  EXPECT_FALSE(step_in("llama-3"));
}

TEST(CheckpointRetention, KeepsTheLastCommitsAndTheMultiples) {
  const auto leaving = [](Retention retention) {
    std::vector<Commit> commits;
    for (const uint64_t step : {10, 15, 20, 25, 30, 15}) commits.push_back({.step = step});
    commits[1].is_superseded = true;
    std::vector<uint64_t> steps;
    for (const Commit& commit : unwanted(commits, retention)) steps.push_back(commit.step);
    return steps;
  };
  using Steps = std::vector<uint64_t>;
  EXPECT_EQ(leaving({}), Steps({15}));
  EXPECT_EQ(leaving({.keep_last = 2}), Steps({25, 20, 15, 10}));
  EXPECT_EQ(leaving({.keep_every = 20}), Steps({30, 25, 15, 10}));
  EXPECT_EQ(leaving({.keep_last = 1, .keep_every = 10}), Steps({25, 15}));
}

}  // namespace
}  // namespace headrace::checkpoint
