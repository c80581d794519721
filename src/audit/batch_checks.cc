#include "audit/batch_checks.h"

#include <algorithm>

#include "audit/media_checks.h"
#include "base/text.h"

namespace headrace {

BatchChecker::BatchChecker(Explainer& run, Problems& problems)
    : run_(run), problems_(problems), pad_id_(run.recipe().pad_id.value_or(run.run().pad_id)) {}

void BatchChecker::fail(const char* check, const Batch& batch, uint64_t at,
                        std::string_view problem) {
  if (problems_.contains(check)) return;
  problems_[check] =
      fmt::format("step {}, row {}, column {}: {}", batch.step, at / std::max(batch.seq_len, 1U),
                  at % std::max(batch.seq_len, 1U), problem);
}

void BatchChecker::expect_sample(const Batch& batch, const Segment& segment,
                                 const PlacedSample& placed, Expected& expected) const {
  if (segment.length == 0) return;
  const uint64_t at = (uint64_t{segment.row} * batch.seq_len) + segment.start;
  const PlacedSample again = compose_again(*run_.sources().at(segment.source)->media(), segment,
                                           placed, static_cast<uint32_t>(pad_id_));
  std::ranges::copy(again.ids, &expected.ids[at]);
  std::fill_n(&expected.is_label[at + 1], segment.length - 1, 1);
  again.loss.for_each_run({1, segment.length}, [&](Interval run) {
    std::fill_n(&expected.is_label[at + run.begin], run.size(), 0);
  });
  expected.boundaries.push_back(static_cast<int32_t>(at + segment.length));
}

BatchChecker::Expected BatchChecker::expect(const Batch& batch) {
  Expected expected{std::vector<int64_t>(batch.size(), pad_id_),
                    std::vector<uint8_t>(batch.size() + 1)};
  for (uint32_t row = 0; row <= batch.rows; ++row)
    expected.boundaries.push_back(static_cast<int32_t>(row * batch.seq_len));
  size_t samples = 0;
  for (const Segment& segment : batch.segments) {
    const uint64_t at = (uint64_t{segment.row} * batch.seq_len) + segment.start;
    const Source& source = *run_.sources().at(segment.source);
    if (source.is_media()) {
      expect_sample(batch, segment, batch.media->samples.at(samples++), expected);
      continue;
    }
    const std::vector<int64_t> ids = source.dataset()->read_document(segment.document);
    const std::vector<uint8_t> mask = source.dataset()->read_mask(segment.document);
    if (segment.length == 0 || uint64_t{segment.offset} + segment.length > ids.size() ||
        segment.row >= batch.rows || segment.start + segment.length > batch.seq_len) {
      fail("tokens", batch, at, "a segment lies outside its document or its row");
      continue;
    }
    const auto own = std::span(ids).subspan(segment.offset, segment.length);
    std::ranges::copy(own, &expected.ids[at]);
    std::ranges::copy(std::span(mask).subspan(segment.offset + 1, segment.length - 1),
                      &expected.is_label[at + 1]);
    expected.boundaries.push_back(static_cast<int32_t>(at + segment.length));
    const auto& tokenizer = source.dataset()->manifest().tokenizer;
    const auto [least, most] = std::ranges::minmax(own);
    if (least < 0 || (tokenizer && std::cmp_greater_equal(most, tokenizer->vocab_size))) {
      fail("tokens", batch, at,
           fmt::format("source {} has the id {}, which is outside its vocabulary",
                       quote(source.name()), least < 0 ? least : most));
    }
    const bool has_loss =
        std::ranges::count(std::span(mask).subspan(segment.offset, segment.length), 1) > 0;
    if (source.dataset()->has_masks() && segment.offset > 0 && has_loss) {
      fail("masks", batch, at,
           fmt::format("conversation {}:{} is cut, so an answer is trained without its prompt",
                       printable(source.name()), segment.document));
    }
  }
  std::ranges::sort(expected.boundaries);
  expected.boundaries.erase(std::ranges::unique(expected.boundaries).begin(),
                            expected.boundaries.end());
  return expected;
}

void BatchChecker::check_values(const Batch& batch, bool is_shifted) {
  const Expected expected = expect(batch);
  if (batch.cu_seqlens != expected.boundaries) {
    const auto differs = std::ranges::mismatch(expected.boundaries, batch.cu_seqlens).in1;
    fail("masks", batch, differs == expected.boundaries.end() ? 0 : *differs,
         "cu_seqlens does not follow the segments");
  }
  const int64_t* const ids = batch.values();
  const int64_t* const labels = ids + batch.size();
  const int64_t* const positions = labels + batch.size();
  const char* const wrong_label =
      is_shifted ? "the label is not the next id" : "the label is not the id";
  const auto check_label = [&](uint64_t at, uint64_t target) {
    const bool has_loss = labels[at] != kIgnoredLabel;
    if (has_loss != (expected.is_label[target] != 0)) {
      fail("masks", batch, at,
           has_loss ? "a token has loss, and should not" : "a token has lost its loss");
    } else if (has_loss && labels[at] != expected.ids[target]) {
      fail("labels", batch, at, wrong_label);
    }
  };
  uint64_t longest = 0;
  for (size_t span = 0; span + 1 < expected.boundaries.size(); ++span) {
    const Interval own{static_cast<uint64_t>(expected.boundaries[span]),
                       static_cast<uint64_t>(expected.boundaries[span + 1])};
    longest = std::max(longest, own.size());
    for (uint64_t at = own.begin; at < own.end; ++at) {
      const uint64_t target = at + (is_shifted ? 1 : 0);
      if (ids[at] != expected.ids[at]) fail("tokens", batch, at, "the id is not the dataset's");
      if (std::cmp_not_equal(positions[at], at - own.begin))
        fail("positions", batch, at, "it does not count from its segment's start");
      check_label(at, target);
    }
  }
  if (batch.max_seqlen != longest) fail("masks", batch, 0, "max_seqlen is not the longest span");
}

void BatchChecker::check_documents(const Batch& batch) {
  const Stage& stage = stage_of_step(run_.plan().stages(), batch.step);
  size_t samples = 0;
  for (const Segment& segment : batch.segments) {
    const Source& source = *run_.sources().at(segment.source);
    if (source.is_media() && batch.media->samples.at(samples++).planned != segment.document)
      continue;
    const Selection& selection = (*stage.selections)[segment.source];
    const std::vector<uint64_t> starts =
        source.of_documents({segment.document, segment.document + 1}).starts;
    const auto complain = [&](std::string_view problem) {
      fail("documents", batch, (uint64_t{segment.row} * batch.seq_len) + segment.start,
           fmt::format("{}:{} {}", printable(source.name()), segment.document, problem));
    };
    const uint64_t length = starts[1] - starts[0];
    if (!selection.filter.keeps(segment.document, length))
      complain("should have been filtered out");
    // A document that was ever weighted up may come again.
    if (std::ranges::any_of(run_.plan().stages(), [&](const Stage& any) {
          return length >= (*any.selections)[segment.source].long_from;
        }))
      continue;
    const uint32_t end = segment.offset + std::max(segment.length, 1U);
    const auto after = seen_.lower_bound({segment.source, segment.epoch, segment.document, end});
    if (after != seen_.begin()) {
      const auto& [before, its_end] = *std::prev(after);
      const auto& [its_source, epoch, document, offset] = before;
      if (its_source == segment.source && epoch == segment.epoch && document == segment.document &&
          its_end > segment.offset) {
        complain("comes twice in one epoch");
      }
    }
    seen_[{segment.source, segment.epoch, segment.document, segment.offset}] = end;
  }
}

}  // namespace headrace
