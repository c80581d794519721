#include "plan/row_totals.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr uint64_t kMostBytes = 64 * kMiB;

uint64_t bytes_of(const std::vector<uint64_t>& totals) {
  return 128 + (totals.size() * sizeof(uint64_t));
}

}  // namespace

void one_by_one(size_t count, const std::function<void(size_t)>& job) {
  for (size_t i = 0; i < count; ++i) job(i);
}

std::vector<uint64_t> RowTotals::of(std::span<const PlannedRow> rows) {
  if (bytes_ > kMostBytes) forget_oldest();
  std::map<WindowId, const PlannedRow*> absent;
  for (const PlannedRow& row : rows) {
    if (row.layout && !windows_.contains(row.window_id())) absent.emplace(row.window_id(), &row);
  }
  if (!absent.empty()) {
    const std::vector<std::pair<WindowId, const PlannedRow*>> jobs(absent.begin(), absent.end());
    std::vector<std::vector<uint64_t>> measured(jobs.size());
    for_each_(jobs.size(), [&](size_t i) {
      measured[i] = measure_(jobs[i].second->source, jobs[i].second->window());
    });
    for (size_t i = 0; i < jobs.size(); ++i) {
      bytes_ += bytes_of(measured[i]);
      windows_[jobs[i].first].totals = std::move(measured[i]);
    }
  }
  ++uses_;
  std::vector<uint64_t> result(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!rows[i].layout) continue;
    Entry& entry = windows_.at(rows[i].window_id());
    entry.last_use = uses_;
    result[i] = entry.totals[rows[i].position.row];
  }
  return result;
}

void RowTotals::forget_oldest() {
  std::vector<uint64_t> uses;
  uses.reserve(windows_.size());
  for (const auto& window : windows_) uses.push_back(window.second.last_use);
  const auto middle = uses.begin() + (std::ssize(uses) / 2);
  std::ranges::nth_element(uses, middle);
  std::erase_if(windows_, [&](const auto& window) {
    if (window.second.last_use >= *middle) return false;
    bytes_ -= bytes_of(window.second.totals);
    return true;
  });
}

}  // namespace headrace
