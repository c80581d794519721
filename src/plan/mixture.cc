#include "plan/mixture.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"

namespace headrace {
namespace {

// Divides `rows` among the sources with a share, so that what each is owed afterwards is least.
std::vector<uint64_t> apportion(uint64_t rows, const std::vector<uint64_t>& shares,
                                const std::vector<Int128>& owed) {
  // Sources that sit out leave their debts with the others, who bear them by share.
  Int128 left_over = 0;
  for (size_t s = 0; s < shares.size(); ++s) left_over += shares[s] > 0 ? owed[s] : 0;

  std::vector<uint64_t> quotas(shares.size());
  std::vector<std::pair<Int128, size_t>> claims;
  uint64_t given = 0;
  for (size_t s = 0; s < shares.size(); ++s) {
    if (shares[s] == 0) continue;
    const Int128 due = owed[s] + (Int128{shares[s]} * rows) - (left_over * shares[s] / kWhole);
    quotas[s] = static_cast<uint64_t>(std::max<Int128>(due, 0) / kWhole);
    given += quotas[s];
    claims.emplace_back(due - (Int128{quotas[s]} * kWhole), s);
  }
  // Spare rows go to the largest claims; missing rows come from the smallest.
  const bool spare = given < rows;
  if (!spare) {
    for (auto& claim : claims) claim.first = -claim.first;
  }
  std::ranges::make_heap(claims);
  while (given != rows) {
    std::ranges::pop_heap(claims);
    auto& [claim, source] = claims.back();
    if (!spare && quotas[source] == 0) {
      claims.pop_back();
      continue;
    }
    quotas[source] = spare ? quotas[source] + 1 : quotas[source] - 1;
    given = spare ? given + 1 : given - 1;
    claim -= kWhole;
    std::ranges::push_heap(claims);
  }
  return quotas;
}

}  // namespace

uint32_t Span::source_of(uint64_t row) const {
  const auto after = std::ranges::upper_bound(bounds, rotation.position(row - rows.begin));
  return static_cast<uint32_t>(after - bounds.begin() - 1);
}

uint64_t Span::draws_before(uint32_t source, uint64_t row) const {
  const uint64_t visits = row - rows.begin;
  return drawn_before[source] + (visits == rotation.period
                                     ? range(source).size()
                                     : rotation.count(range(source), {0, visits}));
}

uint64_t Span::row_of_draw(uint32_t source, uint64_t draw) const {
  return rows.begin +
         rotation.find(range(source), {0, rotation.period}, draw - drawn_before[source]);
}

Mixture::Mixture(const std::vector<Stage>& stages, uint64_t key, DrawLimit draw_limit)
    : stages_(stages),
      key_(key),
      draw_limit_(std::move(draw_limit)),
      drawn_(stages_.front().shares.size()),
      owed_(drawn_.size()) {}

const Stage& Mixture::stage_of_row(uint64_t row) const {
  return *std::prev(std::ranges::upper_bound(stages_, row, {}, &Stage::first_row));
}

const Span& Mixture::span_of_row(uint64_t row) {
  while (spans_.empty() || spans_.back().rows.end <= row) extend();
  if (spans_.back().rows.contains(row)) return spans_.back();
  return *std::ranges::upper_bound(spans_, row, {}, [](const Span& s) { return s.rows.end; });
}

const Span& Mixture::span_of_draw(uint32_t source, uint64_t draw) const {
  return *std::prev(std::ranges::upper_bound(
      spans_, draw, {}, [source](const Span& span) { return span.drawn_before[source]; }));
}

uint64_t Mixture::limit_of(uint32_t source, const Stage& stage) const {
  const uint64_t epochs = stage.max_epochs[source];
  return epochs == 0 ? kNever : draw_limit_(source, epochs, stage.first_row);
}

std::vector<uint64_t> Mixture::shares_of_unretired(const Stage& stage) const {
  for (std::vector<uint64_t> weights : {std::cref(stage.shares), std::cref(stage.reserve)}) {
    bool any = false;
    for (uint32_t s = 0; s < weights.size(); ++s) {
      if (weights[s] > 0 && drawn_[s] >= limit_of(s, stage)) weights[s] = 0;
      any = any || weights[s] > 0;
    }
    if (any) return normalize(weights);
  }
  return {};
}

size_t Mixture::next_rung(const Shape& shape, const std::vector<uint64_t>& shares) const {
  if (spans_.empty()) return 0;
  const Span& last = spans_.back();
  const bool unchanged = !last.is_idle() && last.shape == shape &&
                         last.rows.size() == last.rotation.period && shares == last_shares_;
  return unchanged ? last_rung_ + 1 : 0;
}

// The row after the one with which a source uses up its epochs, by the limits of `stage`.
uint64_t Mixture::first_retirement(const Span& span, const Stage& stage,
                                   const std::vector<uint64_t>& shares) const {
  uint64_t first = kNever;
  for (uint32_t s = 0; s < drawn_.size(); ++s) {
    if (shares[s] == 0) continue;
    const uint64_t limit = limit_of(s, stage);
    if (limit <= drawn_[s]) return 0;
    if (limit - drawn_[s] > span.range(s).size()) continue;
    if (first == kNever || span.draws_before(s, first) >= limit) {
      first = span.row_of_draw(s, limit - 1) + 1;
    }
  }
  return first;
}

// A later stage that changes nothing for the sources still at work does not cut the span, so that
// raising `epochs` gives the run that would have had the higher number all along.
uint64_t Mixture::find_cut(const Span& span, const Stage& stage,
                           const std::vector<uint64_t>& shares) const {
  for (auto at = stages_.begin() + (&stage - stages_.data());;) {
    const uint64_t retirement = std::max(first_retirement(span, *at, shares), at->first_row);
    ++at;
    if (at == stages_.end() || retirement < at->first_row || span.rows.end <= at->first_row) {
      return std::min(retirement, span.rows.end);
    }
    if (at->shape != span.shape || shares_of_unretired(*at) != shares) return at->first_row;
  }
}

void Mixture::extend() {
  const uint64_t row = spans_.empty() ? 0 : spans_.back().rows.end;
  const Stage& stage = stage_of_row(row);
  Span span{.rows = {row, kMostRows}, .shape = stage.shape, .drawn_before = drawn_};
  const std::vector<uint64_t> shares = shares_of_unretired(stage);
  if (shares.empty()) {  // The run has ended, unless an edit revives it.
    if (&stage != &stages_.back()) span.rows.end = std::next(&stage)->first_row;
    spans_.push_back(std::move(span));
    return;
  }

  std::vector<Rotation>& ladder = ladders_[{stage.shape.lanes, stage.shape.batch}];
  if (ladder.empty()) ladder = rotation_ladder(stage.shape.lanes, stage.shape.batch);
  const size_t rung = next_rung(stage.shape, shares);
  span.rotation = ladder.at(rung);  // The last rung outlasts kMostRows.
  span.rotation.phase = scale_to(mix(key_, row), span.rotation.period);
  span.rows.end = std::min(row + span.rotation.period, kMostRows);
  const std::vector<uint64_t> quotas = apportion(span.rotation.period, shares, owed_);
  span.bounds.resize(quotas.size() + 1);
  std::partial_sum(quotas.begin(), quotas.end(), span.bounds.begin() + 1);
  span.rows.end = find_cut(span, stage, shares);

  last_rung_ = rung;
  last_shares_ = shares;
  for (uint32_t s = 0; s < drawn_.size(); ++s) {
    const uint64_t drawn = span.draws_before(s, span.rows.end);
    owed_[s] += (Int128{shares[s]} * span.rows.size()) - (Int128{drawn - drawn_[s]} * kWhole);
    drawn_[s] = drawn;
  }
  spans_.push_back(std::move(span));
}

}  // namespace headrace
