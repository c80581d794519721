#include "frontend/web/history.h"

namespace headrace::web {
namespace {

using Traffic = History::Traffic;
using Point = History::Point;

void add_to(Traffic& total, const Traffic& more) {
  total.served_bytes += more.served_bytes;
  total.hit_bytes += more.hit_bytes;
  total.origin_bytes += more.origin_bytes;
}

Traffic between(const Traffic& before, const Traffic& now) {
  const bool has_restarted = now.served_bytes < before.served_bytes ||
                             now.hit_bytes < before.hit_bytes ||
                             now.origin_bytes < before.origin_bytes;
  if (has_restarted) return now;
  return {now.served_bytes - before.served_bytes, now.hit_bytes - before.hit_bytes,
          now.origin_bytes - before.origin_bytes};
}

// Points that end in the same step become one.
void append(std::deque<Point>& points, Duration step, Point point) {
  if (!points.empty() &&
      points.back().end.time_since_epoch() / step == point.end.time_since_epoch() / step) {
    point.length += points.back().length;
    add_to(point.traffic, points.back().traffic);
    points.pop_back();
  }
  points.push_back(point);
  if (points.size() > History::kMostPoints) points.pop_front();
}

}  // namespace

void History::add(Clock::time_point now, Readings readings) {
  const std::lock_guard lock(mutex_);
  forget(now);
  std::map<std::string, Point> sums;
  for (const auto& [id, reading] : readings) {
    if (last_.empty()) break;
    const auto before = last_.find(id);
    for (Point* const sum : {&sums[""], &sums[reading.zone]}) {
      sum->cached_bytes += reading.cached_bytes;
      sum->capacity_bytes += reading.capacity_bytes;
      if (before != last_.end())
        add_to(sum->traffic, between(before->second.traffic, reading.traffic));
    }
  }
  for (auto& [zone, sum] : sums) {
    if (series_.size() > kMostZones && !series_.contains(zone)) continue;
    sum.end = now;
    sum.length = std::chrono::duration_cast<Duration>(now - last_at_);
    for (size_t span = 0; span < kSpans.size(); ++span)
      append(series_[zone][span], kSpans[span] / int64_t{kMostPoints}, sum);
  }
  last_ = std::move(readings);
  last_at_ = now;
}

void History::forget(Clock::time_point now) {
  for (auto& [zone, series] : series_) {
    for (size_t span = 0; span < kSpans.size(); ++span) {
      std::deque<Point>& points = series[span];
      while (!points.empty() && now - points.front().end > kSpans[span]) points.pop_front();
    }
  }
  std::erase_if(series_, [](const auto& entry) { return entry.second.back().empty(); });
}

std::vector<Point> History::points(const std::string& zone, size_t span) const {
  const std::lock_guard lock(mutex_);
  const auto found = series_.find(zone);
  if (found == series_.end()) return {};
  const std::deque<Point>& points = found->second.at(span);
  return {points.begin(), points.end()};
}

}  // namespace headrace::web
