// Says which bucket each step of a `bucket` run takes, and how many rows of each source.
//
// Tokens flow out of the sources by their shares, and a source's rows arrive in the buckets' queues
// in proportion to its epoch's. A step takes a bucket whose queue holds a full batch. So each
// source is behind its exact share by no more than the queues hold. There is no closed form: steps
// are replayed, from snapshots.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "plan/stages.h"

namespace headrace {

// A run ends after this many steps, if nothing ends it sooner.
inline constexpr uint64_t kMostBucketSteps = uint64_t{1} << 26U;

// Not thread-safe.
class BucketSchedule {
 public:
  struct Step {
    uint32_t bucket = 0;
    Shape shape;
    // By source: which of its rows in that bucket, counted through all epochs.
    std::vector<Interval> draws;
  };

  // It is asked only about sources that have, or are about to have, a share in the stage.
  using SizeOf = std::function<const EpochSize&(uint32_t source, const Stage& stage)>;

  // Keeps a reference to `stages`.
  BucketSchedule(const std::vector<Stage>& stages, const Run& run, SizeOf size_of);

  // Null where the run has ended. It is valid until the next call.
  const Step* at(uint64_t step);
  // By bucket.
  std::vector<uint64_t> drawn_before(uint32_t source, uint64_t step);
  // The step after the last, in a run whose last stage has a limit for each source.
  uint64_t end();

 private:
  struct Cursor {
    uint64_t step = 0;
    uint64_t end = 0;             // After the last step that had rows.
    std::vector<Uint128> flowed;  // Tokens by source, in units of 1 / kWhole.
    std::vector<uint64_t> drawn;  // By source and bucket.
  };

  // A source that takes part in the stage.
  struct Member {
    uint32_t source = 0;
    uint64_t weight = 0;
    const EpochSize* size = nullptr;
    Uint128 limit = 0;            // Of `flowed`.
    uint64_t share = 0;           // Among those below their limits.
    std::vector<uint64_t> rates;  // Rows for a token, in units of 2^-64.
    std::vector<uint64_t> waiting;
  };

  // A bucket, and the members that a step of it draws on.
  struct Choice {
    uint32_t bucket = 0;
    std::span<Member> team;
  };

  void seek(uint64_t step);
  bool advance();
  void enlist(const Stage& stage, const std::vector<uint64_t>& weights);
  void reweigh();
  void count_waiting(Member& member) const;
  std::optional<Choice> fullest();
  std::optional<Choice> next_bucket(const Stage& stage);
  Shape shape_of(const Stage& stage, uint32_t bucket) const;
  void take(const Stage& stage, const Choice& choice);

  const std::vector<Stage>& stages_;
  std::vector<uint32_t> lengths_;  // By bucket.
  bool is_by_source_;
  uint64_t key_;
  SizeOf size_of_;

  Cursor cursor_;
  std::vector<Cursor> snapshots_;  // By step.
  uint64_t snapshot_steps_ = 256;
  Step last_;  // The one before the cursor, if `has_last_`.
  bool has_last_ = false;

  // These follow from the cursor.
  const Stage* stage_ = nullptr;
  bool uses_reserve_ = false;
  std::vector<Member> members_;
  std::vector<uint64_t> batches_;       // The rows of a step, by bucket.
  std::vector<uint64_t> flowing_rows_;  // In an epoch of the members that are below their limits.
};

}  // namespace headrace
