#include "loader/counts.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace headrace {
namespace {

template <typename Part, typename Whole>
double ratio(Part part, Whole whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

Json quantiles_of(const Histogram& histogram, double scale) {
  return {{"p50", scale * histogram.quantile(0.5)},
          {"p95", scale * histogram.quantile(0.95)},
          {"p99", scale * histogram.quantile(0.99)},
          {"max", scale * static_cast<double>(histogram.most())},
          {"total", scale * static_cast<double>(histogram.sum())},
          {"count", histogram.count()}};
}

void Counts::follow(const Run& run, std::shared_ptr<const std::vector<Stage>> stages) {
  settle_stage();
  is_by_rows_ = run.shuffle.packing == Packing::kSample;
  stages_ = std::move(stages);
  stage_ = nullptr;
  stage_steps_ = {};
  by_number_.clear();
  for (const auto& source : run.sources) by_number_.push_back(&sources_[source.first]);
}

void Counts::pause() {
  if (std::exchange(is_running_, false)) failed_wait_ += std::exchange(pending_wait_, {});
}

void Counts::settle_stage() {
  for (size_t source = 0; source < by_number_.size() && stage_tokens_ > 0; ++source) {
    by_number_[source]->due_tokens +=
        static_cast<double>(stage_tokens_) * ratio(stage_->shares[source], kWhole);
  }
  stage_tokens_ = 0;
}

void Counts::add(const Batch& batch, Clock::time_point now) {
  if (!stage_steps_.contains(batch.step)) {
    settle_stage();
    stage_ = &stage_of_step(*stages_, batch.step);
    stage_steps_ = {stage_->first_step,
                    stage_ == &stages_->back() ? kNever : std::next(stage_)->first_step};
  }
  uint64_t tokens = 0;
  for (const SourceRows& some : batch.counts) {
    OfSource& source = *by_number_[some.source];
    source.rows += some.rows;
    source.tokens += some.tokens;
    source.repeated_tokens += some.epoch > 0 ? some.tokens : 0;
    tokens += some.tokens;
    stage_tokens_ += is_by_rows_ ? some.rows : some.tokens;
  }
  for (const Segment& segment : batch.segments) {
    lengths_.add(segment.length);
    continued_ += segment.offset > 0 ? 1 : 0;
    repeats_ += segment.epoch > 0 ? 1 : 0;
  }
  over_long_ += batch.over_long;
  for (const Damage& damage : batch.damage) ++(damage.is_undecodable ? replaced_ : damaged_);
  if (batch.media) add_media(*batch.media);
  OfShape& shape = shapes_[{batch.seq_len, batch.rows}];
  ++shape.batches;
  shape.tokens += tokens;
  loss_tokens_ += batch.loss_tokens;
  attention_cost_ += static_cast<double>(batch.attention_cost);
  ready_us_.add(batch.ready_after.count());
  add_time(batch, tokens, now);
}

void Counts::add_media(const BatchMedia& media) {
  OfMedia& all = media_ ? *media_ : media_.emplace();
  all.bytes += media.bytes;
  all.threads = media.threads;
  for (const PlacedSample& sample : media.samples) {
    for (const Item& item : sample.items) {
      ++all.items.at(static_cast<size_t>(item.job.kind));
      (item.is_from_node ? all.node_time : all.own_time) += item.decode_time;
      all.node_items += item.is_from_node ? 1 : 0;
      all.late_items += item.was_late ? 1 : 0;
    }
  }
}

Json Counts::media_json() const {
  if (!media_) return {};
  return {{"images", media_->items[0]},
          {"videos", media_->items[1]},
          {"sounds", media_->items[2]},
          {"bytes", media_->bytes},
          {"replaced", replaced_},
          {"threads", media_->threads},
          {"decode_seconds", seconds_of(media_->own_time)},
          {"node_items", media_->node_items},
          {"node_seconds", seconds_of(media_->node_time)},
          {"returned_items", media_->late_items}};
}

void Counts::add_time(const Batch& batch, uint64_t tokens, Clock::time_point now) {
  const Duration wait = std::exchange(pending_wait_, {});
  const auto step = std::chrono::nanoseconds(now - std::exchange(last_batch_at_, now)).count();
  if (!std::exchange(is_running_, true)) {
    start_wait_ += wait;
    return;
  }
  wait_us_.add(wait.count());
  step_ns_.add(step);
  step_squares_ += static_cast<double>(step) * static_cast<double>(step);
  timed_tokens_ += tokens;
  timed_loss_tokens_ += batch.loss_tokens;
}

Json Counts::samples_json() const {
  Json lengths = quantiles_of(lengths_, 1);
  lengths["mean"] = ratio(lengths_.sum(), lengths_.count());
  lengths["histogram"] = Json::array();
  for (unsigned digits = 1; digits <= std::bit_width(lengths_.most()); ++digits) {
    const uint64_t count = lengths_.count_with_digits(digits);
    if (count > 0)
      lengths["histogram"].push_back({{"below", uint64_t{1} << digits}, {"segments", count}});
  }
  return {{"segments", lengths_.count()}, {"lengths", std::move(lengths)},
          {"over_long", over_long_},      {"continued", continued_},
          {"repeats", repeats_},          {"damaged", damaged_}};
}

// A wait that is still going on counts, so that a stuck rank shows.
Json Counts::training_json() const {
  const double pending = seconds_of(pending_wait_);
  const double unfinished = seconds_of(failed_wait_) + (is_running_ ? pending : 0);
  const double stalled = ratio(wait_us_.sum(), 1e6) + unfinished;
  const double seconds = ratio(step_ns_.sum(), 1e9) + unfinished;
  const double mean = ratio(step_ns_.sum(), step_ns_.count());
  const double variance = ratio(step_squares_, step_ns_.count()) - (mean * mean);
  return {{"seconds", seconds},
          {"start_seconds", seconds_of(start_wait_) + (is_running_ ? 0 : pending)},
          {"stall_seconds", stalled},
          {"stall_ratio", ratio(stalled, seconds)},
          {"wait_seconds", quantiles_of(wait_us_, 1e-6)},
          {"step_seconds", quantiles_of(step_ns_, 1e-9)},
          {"step_jitter", ratio(std::sqrt(std::max(variance, 0.0)), mean)},
          {"tokens_per_second", ratio(timed_tokens_, seconds)},
          {"loss_tokens_per_second", ratio(timed_loss_tokens_, seconds)}};
}

Json Counts::as_json() {
  settle_stage();
  const uint64_t tokens = lengths_.sum();
  uint64_t rows = 0;
  for (const auto& source : sources_) rows += source.second.rows;
  const uint64_t drawn = is_by_rows_ ? rows : tokens;
  Json sources = Json::object();
  for (const auto& [name, source] : sources_) {
    sources[name] = {{"rows", source.rows},
                     {"tokens", source.tokens},
                     {"repeated_tokens", source.repeated_tokens},
                     {"weight", ratio(source.due_tokens, drawn)},
                     {"exposure", ratio(is_by_rows_ ? source.rows : source.tokens, drawn)}};
  }
  uint64_t capacity = 0;
  Json shapes = Json::array();
  for (const auto& [size, shape] : shapes_) {
    const uint64_t own = shape.batches * size.first * size.second;
    shapes.push_back({{"seq_len", size.first},
                      {"rows", size.second},
                      {"batches", shape.batches},
                      {"fill", ratio(shape.tokens, own)}});
    capacity += own;
  }
  Json result = {{"batches", batches()},
                 {"rows", rows},
                 {"tokens", tokens},
                 {"loss_tokens", loss_tokens_},
                 {"padding", capacity - tokens},
                 {"fill", ratio(tokens, capacity)},
                 {"wait_seconds", ratio(wait_us_.sum(), 1e6) +
                                      seconds_of(start_wait_ + failed_wait_ + pending_wait_)},
                 {"sources", std::move(sources)},
                 {"samples", samples_json()},
                 {"batching",
                  {{"shapes", std::move(shapes)},
                   {"ready_seconds", quantiles_of(ready_us_, 1e-6)},
                   {"attention_cost", attention_cost_}}},
                 {"training", training_json()}};
  if (media_) result["media"] = media_json();
  return result;
}

}  // namespace headrace
