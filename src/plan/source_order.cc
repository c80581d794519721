#include "plan/source_order.h"

#include <algorithm>

namespace headrace {

SourceOrder::SourceOrder(Epochs& epochs, const std::vector<const Stage*>& changes, Mixture& mixture)
    : epochs_(epochs), source_(epochs.source()), mixture_(mixture) {
  for (const Stage* stage : changes) {
    const Stage* const last = eras_.empty() ? nullptr : eras_.back().stage;
    if (last == nullptr || last->shape.seq_len != stage->shape.seq_len ||
        (*last->selections)[source_] != (*stage->selections)[source_]) {
      eras_.push_back({stage->first_row, stage});
    }
  }
}

const std::shared_ptr<const Treatment>& SourceOrder::treatment_of(uint32_t era) {
  if (!eras_[era].treatment) eras_[era].treatment = epochs_.treatment_in(*eras_[era].stage);
  return eras_[era].treatment;
}

uint32_t SourceOrder::era_of(uint64_t run_row) const {
  const auto after = std::ranges::upper_bound(eras_, run_row, {}, &Era::first_row);
  return static_cast<uint32_t>(after - eras_.begin() - 1);
}

const SourceOrder::EraStart& SourceOrder::era_start(uint32_t era) {
  while (era_starts_.size() <= era) start_next_era();
  return era_starts_[era];
}

void SourceOrder::start_next_era() {
  const auto era = static_cast<uint32_t>(era_starts_.size());
  const uint64_t row = eras_[era].first_row;
  const uint64_t draw = mixture_.span_of_row(row - 1).draws_before(source_, row);
  if (draw == era_starts_.back().draw && !era_starts_.back().rest) {
    era_starts_.push_back(era_starts_.back());
    return;
  }
  Epoch epoch = find_epoch(era - 1, draw);
  EraStart start{.draw = draw, .epoch = epoch.number};
  if (draw > epoch.draws.begin || epoch.layout) {
    open(epoch);
    std::vector<Interval> unread = {{draw - epoch.draws.begin, epoch.draws.size()}};
    if (epoch.lanes && draw > epoch.draws.begin) {
      epoch.lanes->seek(draw - 1);
      unread = std::move(*epoch.lanes).unread_after_leg();
    }
    start.rest =
        std::make_shared<const Layout>(*epoch.layout, unread, treatment_of(era), epochs_.lengths());
  }
  era_starts_.push_back(std::move(start));
}

// The era must have been started.
SourceOrder::Epoch SourceOrder::find_epoch(uint32_t era, uint64_t draw) {
  EraStart start = era_starts_[era];
  if (start.rest) {
    const Interval draws{start.draw, start.draw + start.rest->rows()};
    if (draws.contains(draw)) return {era, start.epoch, draws, start.rest};
    start = {.draw = draws.end, .epoch = start.epoch + 1};
  }
  const uint64_t rows = rows_in_epoch(era);
  const uint64_t passed = (draw - start.draw) / rows;
  const uint64_t first = start.draw + (passed * rows);
  return {era, start.epoch + passed, {first, first + rows}};
}

void SourceOrder::open(Epoch& epoch) {
  if (!epoch.layout) epoch.layout = epochs_.layout(treatment_of(epoch.era), epoch.number);
  if (epoch.layout->geometry().windows() > 1) epoch.lanes.emplace(mixture_, source_, epoch.draws);
}

SourceOrder::Epoch& SourceOrder::move_to(uint32_t era, uint64_t draw) {
  if (!current_ || current_->era != era || !current_->draws.contains(draw) ||
      (current_->lanes && draw < current_->lanes->leg_draws().begin)) {
    era_start(era);
    Epoch epoch = find_epoch(era, draw);
    open(epoch);
    current_ = std::move(epoch);
  }
  if (current_->lanes) current_->lanes->seek(draw);
  return *current_;
}

PlannedRow SourceOrder::row(const Span& span, uint64_t run_row) {
  const bool in_leg = current_ && current_->lanes && current_->lanes->leg_rows().contains(run_row);
  const uint64_t draw = in_leg ? 0 : span.draws_before(source_, run_row);
  Epoch& epoch = in_leg ? *current_ : move_to(era_of(run_row), draw);
  const uint64_t row = epoch.lanes ? epoch.lanes->epoch_row(run_row) : draw - epoch.draws.begin;
  return {.layout = epoch.layout,
          .position = epoch.layout->locate(row),
          .source = source_,
          .era = epoch.era,
          .lane = epoch.lanes ? span.shape.lane_of(run_row) : 0};
}

uint64_t SourceOrder::draw_limit(uint64_t epochs, uint64_t run_row) {
  const uint32_t era = era_of(run_row);
  const EraStart& start = era_start(era);
  if (epochs <= start.epoch) return 0;
  const uint64_t whole_epochs = epochs - start.epoch - (start.rest ? 1 : 0);
  const uint64_t rows = whole_epochs == 0 ? 0 : rows_in_epoch(era);
  return saturate((Uint128{whole_epochs} * rows) + start.draw +
                  (start.rest ? start.rest->rows() : 0));
}

double SourceOrder::epochs_after(uint64_t draws, uint64_t run_row) {
  const uint32_t era = era_of(run_row);
  era_start(era);
  const Epoch epoch = find_epoch(era, draws);
  const auto rows = static_cast<double>(std::max(rows_in_epoch(era), epoch.draws.size()));
  return static_cast<double>(epoch.number + 1) -
         (static_cast<double>(epoch.draws.end - draws) / rows);
}

std::vector<uint64_t> SourceOrder::rows_with(uint64_t document, uint64_t epochs, uint64_t end_row) {
  std::vector<uint64_t> result;
  std::shared_ptr<const Layout> searched;
  std::vector<uint64_t> wanted;
  uint64_t draw = 0;
  for (uint64_t row = 0; row < end_row;) {
    const Span& span = mixture_.span_of_row(row);
    const uint64_t end_draw = span.draws_before(source_, span.rows.end);
    while (draw < end_draw) {
      const Epoch& epoch = move_to(era_of(row), draw);
      if (epoch.number >= epochs) return result;
      if (std::exchange(searched, epoch.layout) != epoch.layout) {
        wanted = epoch.layout->rows_with(document, epochs_.lengths());
      }
      const Interval draws{draw, std::min(end_draw, epoch.draws.end)};
      for (const uint64_t epoch_row : wanted) {
        if (epoch.lanes) {
          if (const auto found = epoch.lanes->run_row(epoch_row)) result.push_back(*found);
        } else if (draws.contains(epoch.draws.begin + epoch_row)) {
          result.push_back(span.row_of_draw(source_, epoch.draws.begin + epoch_row));
        }
      }
      draw = draws.end;
    }
    row = span.rows.end;
  }
  return result;
}

}  // namespace headrace
