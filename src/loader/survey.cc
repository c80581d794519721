#include "loader/survey.h"

namespace headrace {
namespace {

constexpr uint64_t kSurveyedRows = 16'384;
constexpr size_t kSurveyedSteps = 128;
constexpr uint64_t kMostSurveyedRows = 16 * kSurveyedRows;
constexpr uint64_t kWholeFromShare = 32;

uint64_t cursor_of(const PlannedRow& row) { return (uint64_t{row.source} << 32U) | row.lane; }

}  // namespace

size_t Survey::Hash::operator()(const WindowId& id) const {
  const auto& [source, era, epoch, window] = id;
  return mix(mix((uint64_t{source} << 32U) | era, epoch), window);
}

const PlannedStep* Survey::peek() {
  while (!has_ended_ &&
         rows_ < (steps_.size() < kSurveyedSteps ? kMostSurveyedRows : kSurveyedRows)) {
    std::optional<PlannedStep> step;
    try {
      step = plan_(next_step_);
    } catch (...) {
      failure_ = std::current_exception();
    }
    has_ended_ = !step;
    if (!step) break;
    next_step_ = step->step + 1;
    for (const PlannedRow& row : step->rows) {
      if (!row.layout) continue;
      ++rows_by_window_[row.window_id()];
      last_windows_[cursor_of(row)] = row.window_id();
    }
    rows_ += step->rows.size();
    steps_.push_back(std::move(*step));
  }
  return steps_.empty() ? nullptr : &steps_.front();
}

void Survey::pop() {
  for (const PlannedRow& row : steps_.front().rows) {
    if (!row.layout) continue;
    const auto counted = rows_by_window_.find(row.window_id());
    if (--counted->second == 0) rows_by_window_.erase(counted);
  }
  rows_ -= steps_.front().rows.size();
  steps_.pop_front();
}

void Survey::check() const {
  if (failure_) std::rethrow_exception(failure_);
}

bool Survey::is_worth_whole(const PlannedRow& row) const {
  return is_worth_whole(row, rows_by_window_.at(row.window_id()));
}

bool Survey::is_worth_whole(const PlannedRow& row, uint64_t rows) {
  return rows * kWholeFromShare >= row.layout->rows_of_window_at(row.position);
}

bool Survey::outlasts(const PlannedRow& row) const {
  return !has_ended_ && last_windows_.at(cursor_of(row)) == row.window_id() &&
         is_worth_whole(row, row.layout->rows_of_window_at(row.position) - row.position.row);
}

}  // namespace headrace
