#include "media/elements.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "media/items.h"
#include "media/views.h"
#include "support/dice.h"

namespace headrace::media {
namespace {

uint32_t below(Dice& dice, uint32_t bound) {
  return static_cast<uint32_t>(dice.between(0, bound - 1));
}

Size any_size(Dice& dice) {
  const auto side = [&dice] { return 1 + below(dice, dice.pick({3U, 500U, kLongestSide})); };
  return {side(), side()};
}

Contract any_contract(Dice& dice) {
  const auto framed = [&dice](Json table) {
    table.update({{"begin", std::vector<int>(below(dice, 3))},
                  {"end", std::vector<int>(below(dice, 2))},
                  {"pad_to", dice.pick({1, 1, 4})}});
    return table;
  };
  const Json window = {{"window_seconds", dice.pick({1, 3})},
                       {"windows", dice.pick({"random", "all", "center"})}};
  Json video = {{"size", 8}, {"patch", 4}, {"fps", 1}, {"token_id", 1}, {"sound", dice.one_in(2)}};
  Json audio = {{"tokens_per_second", 1.5}, {"token_id", 2}};
  for (Json* table : {&video, &audio}) {
    if (!dice.one_in(4)) table->update(window);
  }
  const Field root =
      Field::adopt({{"image", framed({{"max_pixels", 200}, {"patch", 4}, {"token_id", 3}})},
                    {"video", framed(video)},
                    {"audio", framed(audio)},
                    {"text", framed(Json::object())},
                    {"begin", 4},
                    {"end", 5}},
                   "the recipe", Code::kInvalid);
  return read_contract({&root, 1}, std::nullopt);
}

Sample any_sample(Dice& dice) {
  Sample sample;
  for (uint32_t count = below(dice, 7); count > 0; --count) {
    Part& part = sample.parts.emplace_back(Part{.kind = static_cast<PartKind>(below(dice, 7))});
    part.facts = {.size = any_size(dice),
                  .duration_us = dice.between(1, 6 * kSecond),
                  .rate = 8000 * below(dice, 2)};
    if (part.kind == PartKind::kText) part.tokens = below(dice, 300);
    uint64_t time = 0;
    for (uint32_t cues = part.kind == PartKind::kSubtitles ? below(dice, 6) : 0; cues > 0; --cues) {
      time += dice.between(0, 2 * kSecond);
      part.tokens += part.cues.emplace_back(Cue{time, time + kSecond, below(dice, 5)}).tokens;
    }
  }
  return sample;
}

void expect_items_whole(const Contract& contract, std::span<const Element> elements,
                        const std::vector<uint32_t>& pieces) {
  uint64_t end = 0;
  for (const uint32_t length : pieces) {
    end += length;
    uint64_t at = 0;
    for (const Element& element : elements) {
      const bool is_inside = at < end && end < at + element.length;
      EXPECT_FALSE(is_inside && (element.is_item() || element.is_cue));
      EXPECT_FALSE(at == end && element.is_glued && element.length > 0) << contract.measure();
      at += element.length;
    }
  }
}

TEST(Elements, LengthsAndCutsAreTheSameForEveryKey) {
  for (uint64_t seed = 0; seed < seeds(400); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Contract contract = any_contract(dice);
    const Sample sample = any_sample(dice);
    std::vector<Element> planned;
    std::vector<Element> read;
    lay_out(contract, sample, 0, planned);
    lay_out(contract, sample, seed + 1, read);
    const uint32_t length = length_of(planned);
    ASSERT_EQ(length_of(read), length);
    const uint32_t row = 180 + below(dice, 100);
    const std::vector<uint32_t> pieces = cut(contract, planned, {0, length}, row);
    EXPECT_EQ(std::reduce(pieces.begin(), pieces.end()), length);
    EXPECT_LE(std::ranges::max(pieces), row);
    EXPECT_GT(std::ranges::min(pieces), 0U);
    expect_items_whole(contract, read, pieces);
    uint64_t covered = 0;
    for (const Span& span : spans_of(contract, sample, read, {0, kNever}))
      EXPECT_EQ(span.tokens.begin, std::exchange(covered, span.tokens.end));
    EXPECT_EQ(covered, length);
    const bool fits = shorten(contract, read, row);
    EXPECT_EQ(fits, length_of(read) <= row);
  }
}

TEST(Views, LieInsideAnyPicture) {
  for (uint64_t seed = 0; seed < seeds(3000); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    PictureRule rule{.crop = static_cast<Crop>(below(dice, 4)), .patch = dice.pick({0U, 14U})};
    if (dice.one_in(2)) rule.sizes = {{1 + below(dice, 600), 1 + below(dice, 600)}};
    rule.max_pixels = dice.pick({196U, 50'000U, 1U << 24U});
    rule.resize = dice.pick({0U, 600U});
    const Size source = any_size(dice);
    const Size result = result_size(rule, source, 0);
    if (rule.sizes.empty()) {
      EXPECT_LE(result.pixels(), rule.max_pixels);
    }
    const Job job{.view = choose_view(rule, source, result, seed)};
    EXPECT_EQ(job.view.window.size, result);
    EXPECT_EQ(read_job(Field::adopt(as_json(job), "the job", Code::kUsage)), job);
  }
}

}  // namespace
}  // namespace headrace::media
