#include "dataset/dataset.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "dataset/indexer.h"
#include "dataset/shard_writer.h"
#include "dataset/verify.h"
#include "support/faulty_store.h"
#include "support/files.h"
#include "support/plans.h"

namespace headrace {
namespace {

void write_pair(const Place& prefix, const std::vector<uint32_t>& lengths) {
  std::string index;
  write_megatron_index(TokenType::kUint8, lengths, [&](std::string_view part) { index += part; });
  prefix.with_suffix(".idx").write(index);
  prefix.with_suffix(".bin").write("");
  std::filesystem::resize_file(prefix.key + ".bin", FakeLengths(lengths).tokens());
}

// Opening may find the damage before `verify` does.
bool is_sound(const Place& place) {
  try {
    return verify(std::make_shared<Dataset>(place), [](uint64_t, uint64_t) {}).problems.empty();
  } catch (const Error&) {
    return false;
  }
}

TEST(Dataset, FindsTheDocumentsOfAnyTokensAcrossShards) {
  for (uint64_t seed = 0; seed < seeds(20); ++seed) {
    SCOPED_TRACE(seed);
    const Scratch folder;
    Dice dice(seed);
    std::vector<uint32_t> all;
    for (uint64_t shard = 0, shards = dice.between(1, 4); shard < shards; ++shard) {
      std::vector<uint32_t> lengths(dice.pick<size_t>({1, 5, 513, 20'000}));
      for (uint32_t& length : lengths)
        length = static_cast<uint32_t>(dice.between(0, dice.one_in(500) ? 100'000 : 3));
      lengths[dice.between(0, lengths.size() - 1)] += 1;
      if (dice.one_in(2)) std::ranges::sort(lengths);  // The worst for interpolation.
      write_pair(folder / shard_name(shard), lengths);
      all.insert(all.end(), lengths.begin(), lengths.end());
    }
    index_pairs({folder.place()}, folder / "out", std::nullopt, [](uint64_t, uint64_t) {});
    const Dataset dataset(folder / "out");
    const FakeLengths expected(all);
    for (int i = 0; i < 100; ++i) {
      Interval tokens{dice.between(0, dataset.tokens() - 1), 0};
      tokens.end =
          dice.between(tokens.begin + 1, dice.one_in(2) ? tokens.begin + 1 : dataset.tokens());
      ASSERT_EQ(dataset.covering(tokens).first_document, expected.covering(tokens).first_document);
      ASSERT_EQ(dataset.covering(tokens).starts, expected.covering(tokens).starts);
    }
  }
}

TEST(Dataset, ReadsAFewPagesOfALargeIndex) {
  const Scratch folder;
  write_pair(folder / "pair", web_lengths(1'000'000, 1));
  int reads = 0;
  const Dataset dataset(faulty_opener([&](auto, const auto&) { ++reads; })((folder / "pair").key));
  reads = 0;
  for (uint64_t i = 1; i <= 100; ++i) dataset.covering({i * 7'000'000, (i * 7'000'000) + 262'144});
  EXPECT_LT(reads, 100 * 7);
}

TEST(Dataset, AFlippedBitInAnyFileIsFound) {
  const Scratch folder;
  const Place place = folder / "data";
  const std::vector<std::string> texts = random_texts(60, 200, 1);
  prepare_texts(texts, place);
  ASSERT_TRUE(is_sound(place));
  Dice dice(1);
  for (const auto& [name, content] : contents_of(place)) {
    for (int i = 0; i < 20; ++i) {
      const uint64_t byte = dice.between(0, content.size() - 1);
      flip_bit(place / name, byte);
      EXPECT_FALSE(is_sound(place)) << name << " " << byte;
      try {
        const Dataset dataset(place);
        for (size_t document = 0; document < texts.size(); ++document) {
          const std::vector<int64_t> ids = dataset.read_document(document);
          ASSERT_EQ(std::string(ids.begin(), ids.end() - 1), texts[document]);
        }
      } catch (const Error& error) {
        EXPECT_TRUE(error.code() == Code::kCorrupt || error.code() == Code::kUnsupported);
      }
      flip_bit(place / name, byte);
    }
  }
}

TEST(Dataset, MasksComeBackAtAnyAlignmentAndAreChecked) {
  const Scratch folder;
  Dice dice(1);
  std::vector<std::vector<uint8_t>> masks(90);
  Manifest manifest{.token_type = TokenType::kUint8, .chat = ChatInfo()};
  for (size_t number = 0; number < 3; ++number) {
    ShardWriter shard(folder.place(), number, TokenType::kUint8, true);
    for (std::vector<uint8_t>& mask : std::span(masks).subspan(number * 30, 30)) {
      mask.resize(dice.between(1, dice.one_in(4) ? 200'000 : 20));
      for (uint8_t& bit : mask) bit = dice.one_in(2) ? 1 : 0;
      shard.add(std::string(mask.size(), 'a'), {}, std::string(mask.begin(), mask.end()));
    }
    manifest.shards.push_back(shard.finish());
  }
  (folder / kManifestName).write(encode_manifest(manifest));
  const Dataset dataset(folder.place());
  for (size_t i = 0; i < masks.size(); ++i) ASSERT_TRUE(dataset.read_mask(i) == masks[i]) << i;
  ASSERT_TRUE(is_sound(folder.place()));
  flip_bit(folder / "shard-00002.mask", mask_bytes(manifest.shards[2].tokens) - 1);
  EXPECT_FALSE(is_sound(folder.place()));
}

TEST(Dataset, KnowsWhichBytesOfAnMdsShardHoldSomeTokens) {
  const Scratch folder;
  std::string shard;
  for (const uint32_t value : {2, 16, 23, 29}) append_value(shard, value);
  for (const std::string_view tokens : {"abc", "de"}) {
    append_value(shard, static_cast<uint32_t>(tokens.size()));
    shard += tokens;
  }
  (folder / "mds/a.mds").write(shard);
  (folder / "mds/index.json").write(R"({"version": 2, "shards": [{"format": "mds", "samples": 2,
      "raw_data": {"basename": "a.mds", "bytes": 29}, "column_names": ["tokens"],
      "column_encodings": ["bytes"], "column_sizes": [null]}]})");
  index_pairs({folder / "mds"}, folder / "out", std::nullopt, [](uint64_t, uint64_t) {},
              {.dtype = "uint8"});
  const Dataset dataset(folder / "out");
  EXPECT_EQ(dataset.files_of(0).at(0).key, (folder / "mds/a.mds").key);
  const Interval stored = dataset.stored_bytes(dataset.extents({1, 4}).front());
  EXPECT_EQ(shard.substr(stored.begin, stored.size()), std::string("bc\2\0\0\0d", 7));
}

TEST(Dataset, AnotherDatasetsShardOfTheSameSizeIsRefused) {
  const Scratch folder;
  prepare_texts({"abc"}, folder / "ours");
  prepare_texts({"xyz"}, folder / "theirs");
  for (const auto& [name, content] : contents_of(folder / "theirs")) {
    if (name.starts_with("shard")) (folder / "ours" / name).write(content);
  }
  EXPECT_TRUE(
      fails([&] { Dataset(folder / "ours").read_document(0); }, Code::kCorrupt, "checksum"));
}

TEST(Dataset, ABarePairCutAnywhereIsRefused) {
  const Scratch folder;
  write_pair(folder / "pair", {3, 1, 4});
  for (const char* name : {"pair.idx", "pair.bin"}) {
    const std::string whole = (folder / name).read(kMiB);
    for (size_t size = 0; size < whole.size(); ++size) {
      (folder / name).write(whole.substr(0, size));
      EXPECT_TRUE(fails([&] { Dataset(folder / "pair").tokens(); }, Code::kCorrupt, "cut short"))
          << name << size;
    }
    (folder / name).write(whole);
  }
}

TEST(Dataset, ADamagedOffsetInABarePairIsFound) {
  const Scratch folder;
  write_pair(folder / "pair", {30, 10, 40, 10});
  flip_bit(folder / "pair.idx", kMegatronHeaderBytes + 16 + 16);
  EXPECT_TRUE(
      fails([&] { Dataset(folder / "pair").covering({0, 90}); }, Code::kCorrupt, "sequence 2"));
}

}  // namespace
}  // namespace headrace
