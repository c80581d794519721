// How the ranks of a save come to one outcome, through the store alone.
//
// Each leaves a receipt. Rank 0 waits for them all, writes the manifest, checks that every file is
// there, creates the commit record, leaves the outcome for the others, and applies retention.
#pragma once

#include "checkpoint/names.h"
#include "checkpoint/receipt.h"
#include "checkpoint/retention.h"

namespace headrace::checkpoint {

// Of one run's saves. It bounds the local disk that they take while they wait for a slow store.
inline constexpr int kMostUnderWay = 4;

struct CommitOptions {
  Retention retention;
  Duration timeout = std::chrono::minutes(30);  // For the next rank's receipt.
  Duration lease = kDefaultLease;
};

// Between a rank's looks at the store, when it has `waited` so long.
Duration poll_interval(Duration waited, uint32_t pollers);

// Belongs to one thread, which takes a run's saves in order.
class Committer {
 public:
  Committer(Place place, const CommitOptions& options);

  // Rank 0, before its files are durable: shields the attempt from other jobs' clearing.
  void begin(const Attempt& attempt);
  // The same, with a writer's lease that was taken earlier.
  void begin(std::unique_ptr<Lease> lease) { lease_ = std::move(lease); }

  // Every rank, with its receipt. Returns once the checkpoint is committed, or throws why it is
  // not.
  // Rank 0 may give its declaration as it is, and leave that out of the receipt.
  void settle(const Attempt& attempt, const std::string& receipt,
              std::optional<Declaration> declaration = {});

  // Rank 0, for ranks that talk by other means. The receipts are in order of rank.
  void commit(const Attempt& attempt, std::span<const std::string> receipts);

  // For the attempt of a job that has died: any process leaves receipts, and one then commits if
  // they make a whole checkpoint. It returns why they do not, or nothing.
  void leave_receipt(const Attempt& attempt, const std::string& receipt);
  std::string commit_if_whole(const Attempt& attempt, uint32_t world_size);

  std::vector<Commit> commits() { return commits_.list(); }

 private:
  using Listed = std::map<uint32_t, ObjectInfo>;
  using Declarations = std::function<Declaration(uint32_t rank)>;

  // The longest that a rank's files may wait for rank 0 to begin their save.
  Duration queue_time() const { return 2 * kMostUnderWay * options_.timeout; }
  Place outcome_of(const Attempt& attempt) const;
  Listed list_receipts(const Attempt& attempt, uint32_t world_size) const;
  Error absence(const Attempt& attempt, const Listed& listed, uint32_t world_size) const;
  std::vector<Receipt> await_receipts(const Attempt& attempt, uint32_t world_size) const;
  Declarations stored_declarations(const Attempt& attempt) const;
  void await_outcome(const Attempt& attempt, uint32_t world_size);
  // Runs `action`, which ends in `publish`, and cleans up after it either way.
  void lead(const Attempt& attempt, bool has_followers, const std::function<void()>& action);
  void publish(const Attempt& attempt, std::span<const Receipt> receipts,
               const Declarations& declaration_of);
  void check_files(const Attempt& attempt, std::span<const Receipt> receipts) const;
  void tidy(const Attempt& attempt);

  Place place_;
  CommitOptions options_;
  Commits commits_;
  Sweeper sweeper_;
  std::unique_ptr<Lease> lease_;
  bool may_be_committed_ = false;
  std::set<std::string> over_;  // Attempts that have had their outcome, and may have left files.
};

}  // namespace headrace::checkpoint
