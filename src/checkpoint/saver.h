// One rank's saves: staged on the caller's thread, and then written and committed behind it.
#pragma once

#include <deque>

#include "checkpoint/committer.h"
#include "checkpoint/evaluation.h"
#include "checkpoint/spool.h"
#include "checkpoint/stager.h"

namespace headrace::checkpoint {

struct SaverOptions {
  uint32_t rank = 0;
  uint32_t world_size = 1;
  uint64_t memory_bytes = 512 * kMiB;
  std::optional<Place> local;  // Saves land here first.
  CommitOptions commit;
  std::optional<Evaluation> evaluation;
};

// Thread-safe.
class Saving {
 public:
  // These throw the save's failure, which then counts as reported.
  void wait();
  // False if `most` passes first.
  bool wait_for(Duration most);
  // For this rank's files only, in `local` or else in the place.
  void wait_until_written();

  bool is_written() const { return writing_ && writing_->has_succeeded(); }
  bool is_done() const;
  bool is_durable() const;
  uint64_t bytes() const { return bytes_; }
  // From the start of the save to its outcome.
  Duration duration() const;

 private:
  friend class Saver;

  // Of the writing's tasks.
  struct Results {
    std::string receipt;
    std::optional<Declaration> declaration;  // In place of the receipt's.
    std::unique_ptr<Lease> lease;
  };

  void wait_quietly();

  Attempt attempt_;
  Clock::time_point start_ = Clock::now();
  uint64_t bytes_ = 0;
  std::shared_ptr<Writing> writing_;
  std::shared_ptr<Spool> spool_;
  std::shared_ptr<Results> results_ = std::make_shared<Results>();
  std::atomic<bool> is_reported_{false};
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Duration> duration_;
  std::exception_ptr failure_;
};

// One thread may call it at a time. Dropping it abandons the saves under way.
class Saver {
 public:
  Saver(const Place& place, const SaverOptions& options);

  // Returns once `source` is no longer needed. If it throws, the other ranks are told. It does
  // not `report`: a rank that left out a save for an earlier failure would fail the others' in
  // turn.
  std::shared_ptr<Saving> save(const Attempt& attempt, Snapshot snapshot,
                               std::span<const Share> shares, const Source& source,
                               const GpuSource* gpu = nullptr);

  // Tells the other ranks that this one will not save, so that they need not time out.
  void refuse(const Attempt& attempt, const Error& why);

  // For ranks that talk by other means: writes this rank's files, and returns its receipt.
  std::string write(const Attempt& attempt, Snapshot snapshot, const Source& source,
                    const GpuSource* gpu = nullptr);

  // Gets the staging memory for such a save ahead of it.
  std::vector<std::span<char>> reserve(const Snapshot& snapshot, std::span<const Share> shares,
                                       unsigned threads);
  uint64_t staging_bytes() { return stager_.memory().allocated_bytes(); }

  // Throws the oldest failure that nobody has been told of, but for the `spared` latest saves.
  void report(size_t spared = 0);
  // Waits for every save.
  void finish();
  // Whether no save is under way or has failed unreported.
  bool is_idle();

 private:
  Receipt head_of(const Attempt& attempt) const;
  std::shared_ptr<Saving> prepare(const Attempt& attempt, Snapshot snapshot,
                                  std::span<const Share> shares, bool is_leader) const;
  void enqueue(const std::shared_ptr<Saving>& saving, std::optional<Error> refusal);
  void conclude(Saving& saving, std::optional<Error> failure);

  Place place_;
  SaverOptions options_;
  std::deque<std::shared_ptr<Saving>> savings_;
  Stager stager_;
  std::optional<EvaluationHints> hints_;
  // The rest is the background thread's.
  Committer committer_;
  std::vector<std::shared_ptr<Spool>> spools_;  // Not yet committed, or outdated by a commit.
  Workers concluder_{1};
};

// A quarter of the host's memory, shared by its ranks.
uint64_t default_staging_bytes();
// The threads that copy for one rank.
unsigned default_staging_threads();

}  // namespace headrace::checkpoint
