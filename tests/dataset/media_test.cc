#include <gtest/gtest.h>

#include <algorithm>

#include "dataset/media/media_dataset.h"
#include "dataset/media/records.h"
#include "prepare/media/index_media.h"
#include "prepare/media/parquet/pages.h"
#include "prepare/media/tar.h"
#include "support/dice.h"
#include "support/fake_server.h"

namespace headrace::media_index {
namespace {

std::string noise(Dice& dice, size_t size) {
  std::string bytes(size, 'x');
  for (char& byte : bytes) byte = static_cast<char>(dice.between('a', 'z'));
  return bytes;
}

// Sample i has a text of i bytes, and a part that is too large to be copied.
class MediaIndex : public testing::Test {
 protected:
  static constexpr uint64_t kSamples = 100;

  MediaIndex() {
    for (const char* name : {"a.tar", "b.tar"}) {
      std::string tar;
      const auto add = [&](const char* field, const std::string& bytes) {
        tar += tar_header(fmt::format("{}.{}", blobs.size(), field), bytes.size()) + bytes;
        tar.append(tar_padding(bytes.size()), '\0');
      };
      for (uint64_t i = 0; i < kSamples / 2; ++i) {
        const std::string blob = noise(dice, blobs.empty() ? 3 * kCheckedBytes + 5 : 20 * kKiB);
        add("npy", blob);
        add("txt", std::string(blobs.size(), 't'));
        blobs.push_back(blob);
      }
      server->at(name).write(tar + std::string(2 * kTarBlockBytes, '\0'));
    }
    const PrepareOptions options{.inputs = {server->at("a.tar").key, server->at("b.tar").key},
                                 .output = server->at("out").key,
                                 .tokenizer = {.name = "bytes"}};
    index_media(options, server->opener(), {}, [](uint64_t, uint64_t) {});
    dataset = open_media(server->at("out"), server->opener());
  }

  Dice dice{1};
  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>();
  std::vector<std::string> blobs;
  std::shared_ptr<const MediaDataset> dataset;
};

TEST_F(MediaIndex, ScansAnyRange) {
  for (int round = 0; round < 50; ++round) {
    uint64_t next = dice.between(0, kSamples);
    const Interval range{next, dice.between(next, kSamples)};
    dataset->scan(range, [&](uint64_t number, const media::Sample& sample) {
      EXPECT_EQ(number, next++);
      EXPECT_EQ(sample.key, std::to_string(number));
      EXPECT_EQ(sample.parts.at(1).tokens, number);
    });
    EXPECT_EQ(next, range.end);
  }
  EXPECT_THROW(dataset->open(kSamples), Error);
  EXPECT_NE(dataset->remote(), nullptr);
}

TEST_F(MediaIndex, ReadsAnyRangeOfAPart) {
  const auto sample = dataset->open(0);
  const std::string& blob = blobs[0];
  EXPECT_EQ(sample->digest(0), digest_of(blob));
  for (int round = 0; round < 200; ++round) {
    const uint64_t offset =
        dice.one_in(3) ? kCheckedBytes * dice.between(0, 3) : dice.between(0, blob.size());
    const uint64_t left = blob.size() - offset;
    std::string bytes(dice.one_in(3) ? left : dice.between(0, left), '\0');
    sample->read(0, offset, bytes);
    ASSERT_TRUE(bytes == blob.substr(offset, bytes.size())) << offset << " " << bytes.size();
  }
  std::string byte(1, '\0');
  EXPECT_THROW(sample->read(0, blob.size(), byte), Error);
}

TEST_F(MediaIndex, JoinsTheRangesOfNeighbours) {
  const std::vector<StoredRange> ranges = dataset->ranges_of({40, 70});
  ASSERT_EQ(ranges.size(), 4);  // The index, its checksums and two tars.
  EXPECT_EQ(ranges[2].bytes,
            (Interval{dataset->open(40)->stored(0).value_or(StoredRange()).bytes.begin,
                      dataset->open(49)->stored(0).value_or(StoredRange()).bytes.end}));
  EXPECT_EQ(ranges[3].file.key, server->at("b.tar").key);
  EXPECT_EQ(ranges[3].bytes.end, dataset->open(69)->stored(0).value_or(StoredRange()).bytes.end);
  EXPECT_FALSE(dataset->open(40)->stored(1));
}

TEST(MediaRecords, KeepATimelineExactly) {
  const media::Timeline timeline{.tick_numerator = 1001,
                                 .tick_denominator = 30'000,
                                 .ticks = {-7, -7, 0, int64_t{1} << 60U},
                                 .keyframes = {0, 3},
                                 .is_counted = true};
  const std::string packed = pack_timeline(timeline);
  EXPECT_EQ(unpack_timeline({packed, "it"}, {.frames = 4, .keyframes = 2}), timeline);
  EXPECT_THROW(unpack_timeline({packed, "it"}, {.frames = 3, .keyframes = 2}), Error);
}

// Three fragments of literals, but for four bytes that the third copies from the second.
TEST(ParquetPage, IsNotCutWhereACopyCrosses) {
  constexpr uint64_t kFragment = 64 * kKiB;
  Dice dice(1);
  std::string stored;
  append_varint(stored, (2 * kFragment) + 4);
  for (int i = 0; i < 2; ++i) stored += "\xf4\xff\xff" + noise(dice, kFragment);
  stored += "\x01\x09";
  const parquet::Page page({.unpacked_bytes = (2 * kFragment) + 4}, stored, 0, Codec::kSnappy,
                           "it");
  const std::string_view last = page.body().substr(2 * kFragment);
  const Location at = page.locate(last);
  EXPECT_EQ(at.unpacked_bytes, kFragment + 4);
  EXPECT_EQ(unpack(at.codec, stored.substr(at.range.begin, at.range.size()), at.unpacked_bytes),
            page.body().substr(kFragment));
  EXPECT_EQ(page.locate(page.body().substr(5, 5)).unpacked_bytes, kFragment);
}

class HeaderThenZeros final : public Reader {
 public:
  HeaderThenZeros(std::string header, uint64_t size)
      : header_(std::move(header)), info_{.size = header_.size() + size} {}

  const ObjectInfo& info() const override { return info_; }
  void read(uint64_t offset, std::span<char> out) const override {
    std::ranges::fill(out, '\0');
    if (offset < header_.size()) header_.copy(out.data(), out.size(), offset);
  }

 private:
  std::string header_;
  ObjectInfo info_;
};

TEST(Tar, HoldsAMemberOfOverEightGigabytes) {
  TarReader tar(
      std::make_shared<HeaderThenZeros>(tar_header("a.mp4", 9 * kGiB), (9 * kGiB) + kKiB));
  EXPECT_EQ(tar.next().value_or(TarMember()).bytes.size(), 9 * kGiB);
  EXPECT_FALSE(tar.next());
}

}  // namespace
}  // namespace headrace::media_index
