#include "plan/bucket_schedule.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/random.h"

namespace headrace {
namespace {

constexpr uint32_t kMostStepRows = 1U << 22U;
constexpr size_t kMostSnapshots = 128;
constexpr uint64_t kStepsBetweenInterrupts = 4096;
constexpr Uint128 kMostFlow = Uint128{kNever / 2} * kWhole;

}  // namespace

BucketSchedule::BucketSchedule(const std::vector<Stage>& stages, const Run& run, SizeOf size_of)
    : stages_(stages),
      is_by_source_(run.shuffle.buckets.is_by_source),
      key_(derive(run.shuffle.seed, "buckets")),
      size_of_(std::move(size_of)) {
  for (uint32_t group = 0; group < run.shuffle.buckets.groups; ++group)
    lengths_.insert(lengths_.end(), run.bucket_lengths.begin(), run.bucket_lengths.end());
  cursor_.flowed.resize(stages.front().shares.size());
  cursor_.drawn.resize(cursor_.flowed.size() * lengths_.size());
  snapshots_.push_back(cursor_);
}

const BucketSchedule::Step* BucketSchedule::at(uint64_t step) {
  if (step >= kMostBucketSteps) return nullptr;
  if (has_last_ && cursor_.step == step + 1) return &last_;
  seek(step);
  return advance() ? &last_ : nullptr;
}

std::vector<uint64_t> BucketSchedule::drawn_before(uint32_t source, uint64_t step) {
  seek(std::min(step, kMostBucketSteps));
  const auto drawn = std::span(cursor_.drawn).subspan(source * lengths_.size(), lengths_.size());
  return {drawn.begin(), drawn.end()};
}

uint64_t BucketSchedule::end() {
  seek(kMostBucketSteps);
  return cursor_.end;
}

void BucketSchedule::seek(uint64_t step) {
  const Cursor& snapshot =
      *std::prev(std::ranges::upper_bound(snapshots_, step, {}, &Cursor::step));
  if (cursor_.step > step || cursor_.step < snapshot.step) {
    cursor_ = snapshot;
    stage_ = nullptr;
    has_last_ = false;
  }
  while (cursor_.step < step) {
    if (cursor_.step % kStepsBetweenInterrupts == 0) check_interrupt();
    if (advance()) continue;
    // The run has ended, unless an edit revives it.
    cursor_.step = stage_ == &stages_.back() ? step : std::min(step, std::next(stage_)->first_step);
  }
}

// False, with the cursor where it was, if no source has a row for this step.
bool BucketSchedule::advance() {
  has_last_ = false;
  const Stage& stage = stage_of_step(stages_, cursor_.step);
  if (&stage != stage_) enlist(stage, stage.shares);
  std::optional<Choice> bucket = next_bucket(stage);
  if (!bucket && !uses_reserve_) {
    enlist(stage, stage.reserve);
    bucket = next_bucket(stage);
  }
  if (!bucket) return false;
  take(stage, *bucket);
  has_last_ = true;
  cursor_.end = ++cursor_.step;
  if (cursor_.step >= snapshots_.back().step + snapshot_steps_) snapshots_.push_back(cursor_);
  if (snapshots_.size() == kMostSnapshots) {
    for (size_t i = 1; i < kMostSnapshots / 2; ++i) snapshots_[i] = std::move(snapshots_[2 * i]);
    snapshots_.resize(kMostSnapshots / 2);
    snapshot_steps_ *= 2;
  }
  return true;
}

void BucketSchedule::enlist(const Stage& stage, const std::vector<uint64_t>& weights) {
  stage_ = nullptr;  // Counting a source may throw.
  members_.clear();
  for (uint32_t source = 0; source < weights.size(); ++source) {
    if (weights[source] == 0) continue;
    const EpochSize& size = size_of_(source, stage);
    const uint64_t limit = saturate(Uint128{stage.max_epochs[source]} * size.tokens);
    Member& member = members_.emplace_back(
        Member{source, weights[source], &size,
               limit == 0 ? kMostFlow : std::min(kMostFlow, Uint128{limit} * kWhole)});
    for (const uint64_t rows : size.rows)
      member.rates.push_back(saturate((Uint128{rows} << 64U) / size.tokens));
    member.waiting.resize(lengths_.size());
    count_waiting(member);
  }
  batches_.clear();
  for (uint32_t bucket = 0; bucket < lengths_.size(); ++bucket)
    batches_.push_back(shape_of(stage, bucket).batch);
  reweigh();
  stage_ = &stage;
  uses_reserve_ = &weights == &stage.reserve;
}

void BucketSchedule::reweigh() {
  std::vector<uint64_t> weights;
  flowing_rows_.assign(lengths_.size(), 0);
  for (const Member& member : members_) {
    weights.push_back(cursor_.flowed[member.source] < member.limit ? member.weight : 0);
    for (size_t bucket = 0; bucket < lengths_.size() && weights.back() > 0; ++bucket) {
      flowing_rows_[bucket] = saturate(Uint128{flowing_rows_[bucket]} + member.size->rows[bucket]);
    }
  }
  const std::vector<uint64_t> shares = normalize(weights);
  for (size_t i = 0; i < shares.size(); ++i) members_[i].share = shares[i];
}

void BucketSchedule::count_waiting(Member& member) const {
  const auto tokens =
      static_cast<uint64_t>(std::min(cursor_.flowed[member.source], member.limit) / kWhole);
  const uint64_t epochs = tokens / member.size->tokens;
  const uint64_t rest = tokens % member.size->tokens;
  for (size_t bucket = 0; bucket < lengths_.size(); ++bucket) {
    const uint64_t arrived =
        (epochs * member.size->rows[bucket]) + scale_to(member.rates[bucket], rest);
    member.waiting[bucket] =
        arrived - std::min(arrived, cursor_.drawn[(member.source * lengths_.size()) + bucket]);
  }
}

// A bucket that has less than a batch in an epoch is taken once in each, and padded, since a full
// batch would repeat its documents. So are all buckets once nothing more flows into them.
std::optional<BucketSchedule::Choice> BucketSchedule::fullest() {
  std::optional<Choice> best;
  Uint128 most_waiting = 0;
  uint64_t its_need = 1;
  const size_t each = is_by_source_ ? 1 : members_.size();
  for (size_t first = 0; first < members_.size(); first += each) {
    const std::span<Member> team = std::span(members_).subspan(first, each);
    for (uint32_t bucket = 0; bucket < lengths_.size(); ++bucket) {
      Uint128 waiting = 0;
      for (const Member& member : team) waiting += member.waiting[bucket];
      const uint64_t own_rows = team[0].share > 0 ? team[0].size->rows[bucket] : 0;
      const uint64_t need = std::clamp<uint64_t>(is_by_source_ ? own_rows : flowing_rows_[bucket],
                                                 1, batches_[bucket]);
      if (waiting < need || waiting * its_need <= most_waiting * need) continue;
      best = {bucket, team};
      most_waiting = waiting;
      its_need = need;
    }
  }
  return best;
}

std::optional<BucketSchedule::Choice> BucketSchedule::next_bucket(const Stage& stage) {
  const uint64_t budget = uint64_t{stage.shape.batch} * stage.shape.seq_len;
  while (true) {
    const std::optional<Choice> choice = fullest();
    if (choice || std::ranges::all_of(members_, [](const Member& m) { return m.share == 0; }))
      return choice;
    bool has_retired = false;
    for (Member& member : members_) {
      if (member.share == 0) continue;
      Uint128& flowed = cursor_.flowed[member.source];
      flowed = std::min(flowed + (Uint128{member.share} * budget), member.limit);
      has_retired = has_retired || flowed == member.limit;
      count_waiting(member);
    }
    if (has_retired) reweigh();
  }
}

// A multiple of the recipe's batch, so that the same world sizes divide it.
Shape BucketSchedule::shape_of(const Stage& stage, uint32_t bucket) const {
  Shape shape = stage.shape;
  shape.batch *= std::clamp(shape.seq_len / lengths_[bucket], 1U, kMostStepRows / shape.batch);
  shape.seq_len = lengths_[bucket];
  return shape;
}

// Each source gives in proportion to what it has waiting.
void BucketSchedule::take(const Stage& stage, const Choice& choice) {
  const uint32_t bucket = choice.bucket;
  Uint128 waiting = 0;
  Uint128 in_epoch = 0;
  for (const Member& member : choice.team) {
    waiting += member.waiting[bucket];
    in_epoch += member.size->rows[bucket];
  }
  const Uint128 rows = std::min({waiting, in_epoch, Uint128{batches_[bucket]}});
  last_.bucket = bucket;
  last_.shape = shape_of(stage, bucket);
  last_.draws.assign(cursor_.flowed.size(), {});
  Uint128 owed = scale_to(mix(key_, cursor_.step), saturate(waiting));
  for (Member& member : choice.team) {
    owed += member.waiting[bucket] * rows;
    if (owed < waiting || waiting == 0) continue;
    const auto given = static_cast<uint64_t>(owed / waiting);
    owed -= given * waiting;
    uint64_t& drawn = cursor_.drawn[(member.source * lengths_.size()) + bucket];
    last_.draws[member.source] = {drawn, drawn + given};
    drawn += given;
    member.waiting[bucket] -= given;
  }
}

}  // namespace headrace
