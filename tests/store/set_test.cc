#include <gtest/gtest.h>

#include <future>

#include "store/set/set_check.h"
#include "store/set/set_write.h"
#include "support/dice.h"
#include "support/files.h"

namespace headrace {
namespace {

using Numbers = std::set<unsigned>;

// It has one object, and fails on cue.
class Shelf final : public Store {
 public:
  enum class Mood : std::uint8_t { kWell, kDead, kHung };

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    obey();
    return ObjectInfo{key, bytes.size()};
  }
  std::vector<ObjectInfo> list(const std::string& /*folder*/) const override { return {}; }
  std::shared_ptr<Reader> open(const std::string& key) const override {
    obey();
    return std::make_shared<Opened>(*this, key);
  }
  std::unique_ptr<Writer> create(const std::string& /*key*/, IfExists /*if_exists*/) override {
    return nullptr;
  }
  void put(const std::string& /*key*/, std::string_view given) override {
    obey();
    bytes = given;
  }
  void remove(const std::string& /*key*/) override {}

  std::string bytes;
  std::atomic<Mood> mood{Mood::kWell};
  mutable std::atomic<uint64_t> read_bytes{0};

 private:
  struct Opened final : Reader {
    Opened(const Shelf& from, const std::string& key)
        : shelf(from), about{key, from.bytes.size()} {}
    const ObjectInfo& info() const override { return about; }
    void read(uint64_t offset, std::span<char> out) const override {
      shelf.read_bytes += shelf.bytes.copy(out.data(), out.size(), offset);
    }

    const Shelf& shelf;
    ObjectInfo about;
  };

  void obey() const {
    while (mood == Mood::kHung) sleep_interruptibly(std::chrono::milliseconds(1));
    if (mood == Mood::kDead) throw Error(Code::kIo, "it is dead");
  }
};

struct Set {
  Set(Scheme scheme, std::string given, size_t spares = 0) : content(std::move(given)) {
    for (size_t number = 0; number < scheme.shards() + spares; ++number) {
      const auto shelf = shelves.emplace_back(std::make_shared<Shelf>());
      members.push_back(std::make_unique<SetMember>(MemberSettings{
          .name = std::to_string(number), .is_near = number == 1, .open_folder = [shelf] {
            return Place{shelf, "/"};
          }}));
    }
    const Buffer bytes = acquire_for_shards(content.size());
    content.copy(bytes.get(), content.size());
    write.encoding = std::make_shared<Encoding>(Striping{scheme, content.size()}, bytes);
    for (unsigned shard = 0; shard < scheme.shards(); ++shard)
      write.shards.push_back({members[shard].get(), "o"});
  }

  std::shared_ptr<SetObject> object() const {
    return std::make_shared<SetObject>(
        SetObject{"it", write.encoding->striping(), write.encoding->sums(), write.shards});
  }

  std::string read(Interval range, const Numbers& lost = {}) {
    const auto some = object();
    for (const unsigned shard : lost) some->shards[shard] = {};
    std::string out(range.size(), '?');
    read_set(some, range.begin, out, damaged);
    return out;
  }

  bool reads_whole(const Numbers& lost = {}) { return read({0, content.size()}, lost) == content; }

  Numbers touched() const {
    Numbers numbers;
    for (unsigned number = 0; number < shelves.size(); ++number) {
      if (shelves[number]->read_bytes.exchange(0) > 0) numbers.insert(number);
    }
    return numbers;
  }

  std::string content;
  std::vector<std::shared_ptr<Shelf>> shelves;
  std::vector<std::unique_ptr<SetMember>> members;
  SetWrite write;
  Numbers damaged;
};

Numbers numbers_in(uint64_t bits) {
  Numbers numbers;
  for (; bits != 0; bits &= bits - 1) numbers.insert(std::countr_zero(bits));
  return numbers;
}

// The field's product, the long way.
uint8_t times(unsigned left, unsigned right) {
  unsigned product = 0;
  for (; right != 0; right >>= 1U, left = (left << 1U) ^ ((left & 0x80U) != 0 ? 0x11DU : 0))
    product ^= (right & 1U) != 0 ? left : 0;
  return static_cast<uint8_t>(product);
}

TEST(Set, ShardsAreAsTheFormatSays) {
  constexpr size_t kCell = 16 * kKiB;
  Set set({3, 2}, random_bytes((4 * kCell) + 5, 1));
  ASSERT_FALSE(write_set(set.write));
  const std::string& all = set.content;
  EXPECT_EQ(set.shelves[0]->bytes, all.substr(0, kCell) + all.substr(3 * kCell, kCell));
  EXPECT_EQ(set.shelves[1]->bytes, all.substr(kCell, kCell) + all.substr(4 * kCell));
  EXPECT_EQ(set.shelves[2]->bytes, all.substr(2 * kCell, kCell));
  for (const unsigned shard : {3, 4}) {
    std::string expected(2 * kCell, '\0');
    for (unsigned column = 0; column < 3; ++column) {
      unsigned inverse = 1;
      while (times(inverse, shard ^ column) != 1) ++inverse;
      for (size_t at = 0; const char byte : set.shelves[column]->bytes) {
        expected[at] = static_cast<char>(expected[at] ^ times(inverse, static_cast<uint8_t>(byte)));
        ++at;
      }
    }
    EXPECT_TRUE(set.shelves[shard]->bytes == expected) << shard;
  }
}

TEST(Set, SurvivesEveryChoiceOfLossesAndNoMore) {
  for (const Scheme scheme :
       {Scheme{1, 1}, Scheme{1, 2}, Scheme{4, 2}, Scheme{6, 3}, Scheme{12, 4}}) {
    Set set(scheme, random_bytes((scheme.data * 16 * kKiB) + 777, 2));
    ASSERT_FALSE(write_set(set.write));
    for (uint64_t lost = 0; lost < uint64_t{1} << scheme.shards(); ++lost) {
      if (std::cmp_equal(std::popcount(lost), scheme.parity)) {
        ASSERT_TRUE(set.reads_whole(numbers_in(lost))) << lost;
      } else if (std::cmp_equal(std::popcount(lost), scheme.parity + 1) && lost < 512) {
        ASSERT_TRUE(
            fails([&] { set.reads_whole(numbers_in(lost)); }, Code::kCorrupt, "can be read"))
            << lost;
      }
    }
    EXPECT_EQ(set.damaged, Numbers());
  }
}

TEST(Set, ReadsAnyRangeAroundFlippedBitsAndDeadMembers) {
  for (uint64_t seed = 0; seed < seeds(120); ++seed) {
    Dice dice(seed);
    const auto scheme = dice.pick<Scheme>({{1, 2}, {2, 1}, {4, 2}, {5, 3}, {24, 6}});
    Set set(scheme, random_bytes(dice.between(1, dice.pick({100, 200'000, 1'500'000})), seed));
    ASSERT_FALSE(write_set(set.write));
    Numbers flipped;
    Numbers harmed;
    for (unsigned count = 0; count < scheme.parity; ++count) {
      const auto shard = static_cast<unsigned>(dice.between(0, scheme.shards() - 1));
      Shelf& shelf = *set.shelves[shard];
      if (shelf.bytes.empty() || !harmed.insert(shard).second) continue;
      if (dice.one_in(3)) {
        shelf.mood = Shelf::Mood::kDead;
        continue;
      }
      flipped.insert(shard);
      // Often in the same stripe as the others.
      shelf.bytes[dice.one_in(2) ? 0 : dice.between(0, shelf.bytes.size() - 1)] ^= 4;
    }
    const uint64_t begin = dice.between(0, set.content.size() - 1);
    const Interval range{begin, dice.between(begin, set.content.size())};
    ASSERT_TRUE(set.read(range) == set.content.substr(begin, range.size())) << "seed " << seed;
    ASSERT_TRUE(set.reads_whole()) << "seed " << seed;
    EXPECT_TRUE(std::ranges::includes(flipped, set.damaged)) << "seed " << seed;
    const SetFindings findings = verify_set(set.object());
    EXPECT_TRUE(findings.is_readable);
    for (unsigned shard = 0; const std::optional<Error>& fault : findings.faults) {
      EXPECT_EQ(fault.has_value(), harmed.contains(shard)) << "seed " << seed;
      EXPECT_EQ(fault && is_damage(*fault), flipped.contains(shard++)) << "seed " << seed;
    }
  }
}

TEST(Set, WrongParityNeverBecomesWrongBytes) {
  Set set({4, 2}, random_bytes(64 * kKiB, 3));
  ASSERT_FALSE(write_set(set.write));
  set.shelves[4]->bytes[9] ^= 1;
  EXPECT_TRUE(fails([&] { set.reads_whole({0, 5}); }, Code::kCorrupt));
  EXPECT_TRUE(set.reads_whole({0}));
}

// A busy machine makes any member late now and then, so one read in several must be as expected.
bool touches_only(Set& set, Interval range, const Numbers& expected) {
  for (int attempt = 0; attempt < 50; ++attempt) {
    set.touched();
    EXPECT_TRUE(set.read(range) == set.content.substr(range.begin, range.size()));
    if (set.touched() == expected) return true;
    sleep_interruptibly(std::chrono::milliseconds(100));
  }
  return false;
}

TEST(Set, TouchesOnlyWhatItNeedsAndPrefersTheNearCopy) {
  Set coded({4, 2}, random_bytes(2 * kMiB, 4));
  ASSERT_FALSE(write_set(coded.write));
  EXPECT_TRUE(touches_only(coded, {130 * kKiB, 140 * kKiB}, {2}));
  EXPECT_TRUE(touches_only(coded, {250 * kKiB, 260 * kKiB}, {3, 0}));
  EXPECT_TRUE(touches_only(coded, {0, 2 * kMiB}, {0, 1, 2, 3}));
  Set copies({1, 2}, random_bytes(100 * kKiB, 5));
  ASSERT_FALSE(write_set(copies.write));
  EXPECT_TRUE(touches_only(copies, {0, 100 * kKiB}, {1}));
}

TEST(Set, ReadsAroundAMemberThatHangsAndThenAvoidsIt) {
  for (const Scheme scheme : {Scheme{1, 1}, Scheme{4, 2}}) {
    Set set(scheme, random_bytes(300 * kKiB, 6));
    ASSERT_FALSE(write_set(set.write));
    set.shelves[1]->mood = Shelf::Mood::kHung;
    const Clock::time_point start = Clock::now();
    EXPECT_TRUE(set.reads_whole());
    // For a second at least.
    EXPECT_TRUE(set.members[1]->reading.is_avoided() || since(start) > std::chrono::seconds(1));
    EXPECT_EQ(set.damaged, Numbers());
  }
}

TEST(Set, WaitsForASlowMemberThatItCannotDoWithout) {
  Set set({2, 1}, random_bytes(100 * kKiB, 7));
  ASSERT_FALSE(write_set(set.write));
  set.shelves[0]->mood = Shelf::Mood::kHung;
  auto reading = std::async(std::launch::async, [&] { return set.reads_whole({2}); });
  EXPECT_EQ(reading.wait_for(std::chrono::milliseconds(400)), std::future_status::timeout);
  set.shelves[0]->mood = Shelf::Mood::kWell;
  EXPECT_TRUE(reading.get());
}

TEST(Set, AWriteGoesToASubstituteOrLeavesOutOneThatHangs) {
  Set set({4, 2}, random_bytes(300 * kKiB, 8), 1);
  set.shelves[0]->mood = Shelf::Mood::kDead;
  set.shelves[3]->mood = Shelf::Mood::kHung;
  set.write.least = 5;
  set.write.patience = std::chrono::milliseconds(40);
  ShardFile spare{set.members[6].get(), "o"};
  set.write.substitute = [&](unsigned shard) {
    return shard == 0 ? std::exchange(spare, {}) : ShardFile();
  };
  EXPECT_TRUE(write_set(set.write));
  EXPECT_EQ(set.write.shards[0].member, set.members[6].get());
  EXPECT_EQ(set.write.shards[3].member, nullptr);
  EXPECT_TRUE(set.reads_whole({1}));
}

TEST(Gather, WritesPiecesOfAnyAlignmentToAFile) {
  const Scratch scratch;
  const Buffer buffer = acquire_for_shards(4 * kMiB);
  random_bytes(4 * kMiB, 9).copy(buffer.get(), 4 * kMiB);
  const std::string_view all(buffer.get(), 4 * kMiB);
  const std::vector pieces = {all.substr(2 * kMiB, kMiB), all.substr(0, 8192), all.substr(4097, 5),
                              all.substr(kMiB, 4096)};
  std::string expected;
  for (const std::string_view piece : pieces) expected += piece;
  for (const uint64_t step : {kNever, 12 * kKiB}) {
    const WriteSteps steps(step);
    const Place file = scratch / fmt::format("a/{}", step);
    put_pieces(file, pieces);
    EXPECT_TRUE(file.read(4 * kMiB) == expected);
  }
}

}  // namespace
}  // namespace headrace
