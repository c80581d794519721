#include "report/figures.h"

#include <algorithm>

namespace headrace::report {
namespace {

constexpr size_t kMostIncidents = 100;

}  // namespace

void Quantiles::raise_to(const Quantiles& other) {
  p50 = std::max(p50, other.p50);
  p95 = std::max(p95, other.p95);
  p99 = std::max(p99, other.p99);
}

Fetches& Fetches::operator+=(const Fetches& other) {
  count += other.count;
  seconds += other.seconds;
  return *this;
}

Fetches Fetches::operator-(const Fetches& other) const {
  return {std::max(count - other.count, 0.0), std::max(seconds - other.seconds, 0.0)};
}

Reads& Reads::operator+=(const Reads& other) {
  fetches += other.fetches;
  latency.raise_to(other.latency);
  longest_seconds = std::max(longest_seconds, other.longest_seconds);
  requests += other.requests;
  retries += other.retries;
  hedges += other.hedges;
  throttled += other.throttled;
  server_errors += other.server_errors;
  hit_bytes += other.hit_bytes;
  fetched_bytes += other.fetched_bytes;
  fallbacks += other.fallbacks;
  failures += other.failures;
  return *this;
}

Consumed& Consumed::operator+=(const Consumed& other) {
  drawn += other.drawn;
  is_by_samples = is_by_samples || other.is_by_samples;
  for (const auto figure :
       {&Decoded::images, &Decoded::videos, &Decoded::sounds, &Decoded::node_items,
        &Decoded::returned_items, &Decoded::thread_seconds})
    decoded.*figure += other.decoded.*figure;
  rows += other.rows;
  tokens += other.tokens;
  padding += other.padding;
  attention_cost += other.attention_cost;
  segments += other.segments;
  over_long += other.over_long;
  repeats += other.repeats;
  for (const auto& [below, count] : other.lengths) lengths[below] += count;
  for (const auto& [size, shape] : other.shapes) {
    shapes[size].batches += shape.batches;
    shapes[size].tokens += shape.tokens;
  }
  return *this;
}

Timing& Timing::operator+=(const Timing& other) {
  seconds += other.seconds;
  stall_seconds += other.stall_seconds;
  start_seconds = std::max(start_seconds, other.start_seconds);
  step_jitter = std::max(step_jitter, other.step_jitter);
  step.raise_to(other.step);
  ready.raise_to(other.ready);
  return *this;
}

void Incidents::add(const std::string& kind, Incident incident) {
  count += incident.count;
  if (const auto known = by_kind.find(kind); known != by_kind.end()) {
    incident.count += known->second.count;
    if (incident.step < known->second.step) known->second = incident;
    known->second.count = incident.count;
  } else if (by_kind.size() < kMostIncidents) {
    by_kind.emplace(kind, std::move(incident));
  }
}

Incidents& Incidents::operator+=(const Incidents& other) {
  const uint64_t total = count + other.count;
  for (const auto& [kind, incident] : other.by_kind) add(kind, incident);
  count = total;
  return *this;
}

}  // namespace headrace::report
