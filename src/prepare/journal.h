// What an unfinished `prepare` has done, kept in its output folder so that it can go on.
//
// Each finished shard leaves a receipt. A receipt counts only if the settings and the inputs up to
// its end are what they were, so mending a bad file keeps the shards that came before it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/checksum.h"
#include "prepare/inputs.h"
#include "prepare/tenure.h"

namespace headrace {

struct Work {
  RecordAt next;
  std::vector<ShardInfo> shards;
  std::vector<std::string> input_digests;  // Of the inputs before `next.input`.
  LengthStatistics lengths;
  Tally tally;
  ChatTally chat;
  uint64_t loss_tokens = 0;
};

class Journal {
 public:
  // Keeps references to `tenure` and `inputs`.
  Journal(Tenure& tenure, const std::string& settings, const std::vector<Input>& inputs,
          bool has_masks);

  // Marks the folder as unfinished, and returns the work that stands. With `allow_bad` false, none
  // that skipped a bad record. Refuses a folder that holds anything else.
  Work open(bool allow_bad);

  // Records the last of `work.shards`, which has just been written.
  void record(const Work& work);

  // Where a shard's bad records are logged until the end.
  Place log_of(size_t shard) const;

  // Makes the folder a dataset.
  void publish(const Manifest& manifest) const;

  // Removes all that only an unfinished folder needs.
  void close() const;

  // After a failure: if no shard was finished, removes what was written, as far as it can.
  void discard(bool with_folder) const noexcept;

 private:
  using Files = std::map<std::string, ObjectInfo, std::less<>>;

  Files list() const;
  std::string stamp(RecordAt next);
  bool replay(const Files& files, bool allow_bad, Work& work);
  void remove_from_shard(const Files& files, size_t first) const;

  Tenure& tenure_;
  Place folder_;
  const std::vector<Input>& inputs_;
  std::vector<std::string_view> suffixes_{".bin", ".idx", ".src", ".sum"};  // Of a shard's files.
  // Entry i is a digest of the settings and the first i inputs.
  std::vector<std::string> stamps_;
  size_t recorded_digests_ = 0;
};

}  // namespace headrace
