#include "loader/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "loader/window_cache.h"

namespace headrace {
namespace {

void add_sample(const std::shared_ptr<const MediaSource>& source, const Piece& piece,
                ExplainedSegment& explained) {
  LaidOut laid_out = source->open(piece.document, explained.segment.epoch);
  ExplainedSample& sample =
      explained.sample.emplace(ExplainedSample{laid_out.sample->sample().key, laid_out.sample});
  for (const uint32_t item : source->items_in(laid_out.elements, piece))
    sample.items.emplace_back(source, laid_out, item);
  if (const auto row = source->contract().row_tokens) {
    shorten(source->contract(), laid_out.elements, *row);
    explained.segment.length = std::min(length_of(laid_out.elements), *row);
  }
}

}  // namespace

Explainer::Explainer(OpenRecipe recipe, const std::optional<State>& state)
    : recipe_(std::move(recipe)),
      run_(state ? resume_run(*state, recipe_.fresh_run()) : recipe_.fresh_run()),
      first_step_(state ? state->step : 0),
      sources_(recipe_.sources_of(run_)),
      plan_(make_plan(run_, sources_)) {}

std::optional<Origin> Explainer::origin_of(uint32_t source, uint64_t document) {
  if (sources_[source]->is_media()) return std::nullopt;
  return origins_.try_emplace(source, sources_[source]->dataset()).first->second.of(document);
}

uint32_t Explainer::number_of(const std::string& source) const {
  std::vector<std::string_view> names;
  names.reserve(sources_.size());
  for (const auto& known : sources_) names.emplace_back(known->name());
  const auto found = std::ranges::find(names, source);
  if (found != names.end()) return static_cast<uint32_t>(found - names.begin());
  const auto meant = closest(source, names);
  throw Error(Code::kUsage, "{}: has no source {}", recipe().origin, quote(source))
      .with_hint(meant ? fmt::format("did you mean {}?", quote(*meant)) : "");
}

std::vector<ExplainedSegment> Explainer::segments(uint64_t step, Interval slots,
                                                  const std::function<bool(const Piece&)>& wanted) {
  WindowCache windows(sources_, 512 * kMiB);
  std::vector<ExplainedSegment> result;
  auto slot = static_cast<uint32_t>(slots.begin);
  const std::vector<PlannedRow> rows = plan_->rows(step, slots);
  if (cache()) {  // The indexes come into the cache side by side.
    parallel_for(rows.size(), 64, [&](size_t i) {
      if (rows[i].layout) rows[i].window().pieces(*sources_[rows[i].source]);
    });
  }
  for (const PlannedRow& row : rows) {
    const auto window = row.layout ? windows.window_of(row) : nullptr;
    uint32_t start = 0;
    for (const Piece& piece : window ? window->row(row.position.row) : std::span<const Piece>()) {
      if (wanted(piece)) {
        result.push_back({.step = step,
                          .segment = {slot, start, row.source, piece.offset, piece.length,
                                      piece.document, row.epoch()},
                          .source = sources_[row.source]->name(),
                          .origin = origin_of(row.source, piece.document)});
        if (sources_[row.source]->is_media())
          add_sample(sources_[row.source]->media(), piece, result.back());
      }
      start += piece.length;
    }
    ++slot;
  }
  return result;
}

std::vector<ExplainedSegment> Explainer::step(uint64_t step) {
  expect_step(*plan_, recipe(), step, step);
  return segments(step, {0, plan_->shape(step).batch}, [](const Piece&) { return true; });
}

std::vector<ExplainedSegment> Explainer::document(const std::string& source, uint64_t document,
                                                  uint64_t epochs) {
  const uint32_t number = number_of(source);
  if (const uint64_t count = run_.sources.at(source).documents; document >= count) {
    throw Error(Code::kUsage, "source {} has no document {}; they are numbered from 0 to {}",
                quote(source), document, count - 1);
  }
  std::vector<ExplainedSegment> result;
  for (const Slot& slot :
       plan_->slots_with(number, document, epochs, recipe().steps.value_or(kMostRows))) {
    if (run_.first_unskipped(slot.step) != slot.step) continue;
    const auto found =
        segments(slot.step, {slot.slot, slot.slot + 1},
                 [document](const Piece& piece) { return piece.document == document; });
    result.insert(result.end(), found.begin(), found.end());
  }
  return result;
}

}  // namespace headrace
