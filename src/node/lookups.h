// Answers questions about the origins' names.
//
// Every answer comes from a request to the origin that began after the question, so none is stale.
// Those who ask while one is under way share the next.
#pragma once

#include "base/fair_workers.h"
#include "node/reads.h"

namespace headrace::node {

// Thread-safe.
class Lookups {
 public:
  enum class Kind : std::uint8_t { kStat, kSealed, kChecksums, kList, kWalk };
  // The API's JSON, or a failure.
  using Done = std::function<void(const Reply& answer, const std::optional<Error>& failure)>;

  explicit Lookups(Site& site) : site_(site) {}

  // It never waits. Throws a refusal.
  void look_up(const Asker& asker, Kind kind, const std::string& place, Done done);

 private:
  using Question = std::tuple<Kind, std::string, std::string>;  // With its tenant and place.

  std::optional<ObjectInfo> recall(const Snapshot& known, const std::string& place);
  std::string describe(const std::optional<ObjectInfo>& object, const std::string& place,
                       const StoredChecksums& checksums) const;
  std::string ask_origin(const Question& question);
  void post(const Question& question);

  Site& site_;
  std::mutex mutex_;
  std::map<Question, std::vector<Done>> waiting_;  // It has a question while that is under way.
  std::map<std::string, std::pair<ObjectInfo, Clock::time_point>> seen_;
  FairWorkers listers_{8, 4};
  FairWorkers workers_{64, 32};
};

}  // namespace headrace::node
