#include "report/diagnosis.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/wording.h"

namespace headrace::report {
namespace {

constexpr double kWaiting = 0.05;  // Of a rank's time.
constexpr double kBusyThreads = 0.6;
constexpr double kLeastFill = 0.9;
constexpr double kOutlier = 4;  // Times the others.
constexpr double kSlowFileSeconds = 0.01;
constexpr double kSlowStoreSeconds = 0.05;
constexpr double kStuckSeconds = 2;
constexpr double kMostRefused = 0.01;  // Of a store's requests.
constexpr double kMostRetried = 0.02;
constexpr double kMostEpochs = 4.5;
constexpr double kMostDrift = 0.05;  // Of all tokens, between weight and exposure.
constexpr double kRowsToJudgeDrift = 200;
constexpr double kMostRefetched = 1.5;
constexpr double kIndexBytesForEachDocument = 20;
constexpr size_t kMostFaults = 10;  // Of one check.

using Faults = std::vector<Fault>;

// The lower of two.
double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

// A shard's files differ only in their suffixes.
std::string stem_of(const std::string& file) {
  const size_t dot = file.find_last_of("./");
  return dot != std::string::npos && file[dot] == '.' ? file.substr(0, dot) : file;
}

std::string name_of(uint64_t number, const RankSummary& rank) {
  return fmt::format("Rank {} on {}", number,
                     quote(fmt::format("{}", fmt::join(rank.hosts, ", "))));
}

// In lockstep only the latest rank waits in its loader, and the others in their collective. So a
// wait says that something is slow, and only the fetches say what.
class Troubleshooter {
 public:
  explicit Troubleshooter(const Summary& run) : run_(run) {
    for (const auto& [number, rank] : run.ranks) {
      if (rank.unanswered_seconds >= kStuckSeconds) unanswered_.push_back(number);
      if (rank.timing.stall_ratio() <= worst_stall_) continue;
      worst_stall_ = rank.timing.stall_ratio();
      worst_rank_ = number;
    }
    usual_stall_ = median_rank([](const RankSummary& rank) { return rank.timing.stall_ratio(); });
    usual_fetch_ = median_rank([](const RankSummary& rank) { return rank.fetches.mean(); });
    for (const auto& [name, source] : run.sources) {
      if (is_waiting()) find_slow_shards(name, source);
      stores_[source.data.store].push_back(name);
    }
    slow_source_ = find_slow_source();
    for (const auto& [store, sources] : stores_) {
      if (auto fault = store_fault(store, sources)) store_faults_.push_back(std::move(*fault));
    }
  }

  std::vector<Check> checks() const {
    std::vector<Check> causes = {
        check("source", "Is a source at fault?", "No.", source_faults()),
        check("shard", "Is a shard at fault?", "No.", shard_faults()),
        check("rank", "Is a rank at fault?", "No.", rank_faults()),
        check("cache", "Is a cache at fault?",
              run_.caches.empty() ? "No: all sources are local." : "No.", cache_faults()),
        check("store", "Is a store at fault?", "No.", store_faults_)};
    if (run_.consumed.decoded.items() > 0)
      causes.push_back(check("decoding", "Is decoding at fault?", "No.", decoding_faults()));
    const bool is_explained =
        std::ranges::any_of(causes, [](const Check& one) { return !one.faults.empty(); });
    std::vector<Check> all = {waiting(is_explained), padding()};
    std::ranges::move(causes, std::back_inserter(all));
    all.push_back(check("errors", "Did a batch fail?", "No.", error_faults()));
    return all;
  }

 private:
  struct SlowShard {
    std::string source;
    std::string stem;
    Fetches own;
    Fetches others;
  };

  static Check check(std::string name, std::string question, std::string if_sound, Faults faults) {
    std::string answer = faults.empty() ? std::move(if_sound) : "Yes.";
    if (faults.size() > kMostFaults) {
      answer = fmt::format("Yes. These are the first {} of {}.", kMostFaults, faults.size());
      faults.resize(kMostFaults);
    }
    return {std::move(name), std::move(question), std::move(answer), std::move(faults)};
  }

  bool is_waiting() const { return worst_stall_ >= kWaiting || !unanswered_.empty(); }

  bool waits_far_more(double stall) const {
    return stall >= std::max(kWaiting, kOutlier * usual_stall_);
  }

  bool fetches_slowly(const RankSummary& rank) const {
    return rank.fetches.mean() >= std::max(kSlowFileSeconds, kOutlier * usual_fetch_);
  }

  // The other ranks fetch too and hide the latency, so no store or source is what the run waits
  // for.
  bool waits_for_one_host() const {
    return waits_far_more(worst_stall_) && usual_stall_ < kWaiting && usual_fetch_ > 0 &&
           fetches_slowly(run_.ranks.at(worst_rank_));
  }

  template <typename Measure>
  double median_rank(const Measure& measure) const {
    std::vector<double> values;
    values.reserve(run_.ranks.size());
    for (const auto& rank : run_.ranks) values.push_back(measure(rank.second));
    return median_of(std::move(values));
  }

  Check waiting(bool is_explained) const {
    Faults faults;
    if (worst_stall_ >= kWaiting) {
      faults.push_back(
          {"",
           run_.ranks.size() == 1
               ? fmt::format("It waits for {} of its time.", percent(worst_stall_))
               : fmt::format("Rank {} waits for {} of its time, and the median rank for {}.",
                             worst_rank_, percent(worst_stall_), percent(usual_stall_)),
           is_explained
               ? "The causes follow."
               : fmt::format("No part stands out. A batch takes {} to build and a step {}; "
                             "give the loader more `threads` or `prefetch`.",
                             time_span(run_.timing.ready.p50), time_span(run_.timing.step.p50))});
    }
    for (const uint64_t number : unanswered_) {
      const RankSummary& rank = run_.ranks.at(number);
      faults.push_back({std::to_string(number),
                        fmt::format("{} has had no batch, after {}.", name_of(number, rank),
                                    time_span(rank.unanswered_seconds)),
                        is_explained
                            ? "The causes follow."
                            : "`headrace inspect` warns of a recipe that is slow to start."});
    }
    return check(
        "waiting", "Is the trainer waiting?",
        fmt::format("No: no rank waits for more than {} of its time.", percent(worst_stall_)),
        std::move(faults));
  }

  Check padding() const {
    const Consumed& consumed = run_.consumed;
    const std::string waste =
        percent(share_of(consumed.padding, consumed.tokens + consumed.padding));
    Faults faults;
    if (consumed.padding > 0 && !consumed.is_by_samples && consumed.fill() < kLeastFill) {
      faults.push_back(
          {"",
           fmt::format("{} of the batches is padding. The mean segment has {} tokens.", waste,
                       whole_number(share_of(consumed.tokens, consumed.segments))),
           "Let documents share rows, or use buckets; `headrace inspect` shows a "
           "recipe's fill before it runs."});
    }
    return check("padding", "Is padding wasting it?",
                 fmt::format("No: {} of the batches is padding.", waste), std::move(faults));
  }

  void find_slow_shards(const std::string& name, const SourceLog& source) {
    if (source.data.shards < 2) return;
    std::map<std::string, Fetches> shards;
    for (const auto& [file, fetches] : source.slowest_files) shards[stem_of(file)] += fetches;
    for (const auto& [stem, own] : shards) {
      const Fetches others = source.reads.fetches - own;
      // One stuck request says nothing of its file.
      const Fetches usual = own - Fetches{1, source.reads.longest_seconds};
      if (usual.count >= 2 && others.count >= 8 && own.seconds >= 0.05 * others.seconds &&
          usual.mean() >= std::max(kSlowFileSeconds, kOutlier * others.mean())) {
        slow_shards_.push_back({name, stem, own, others});
      }
    }
  }

  // As they would be without slow shards and slow ranks.
  Fetches usual_fetches(const std::string& name) const {
    const SourceLog& source = run_.sources.at(name);
    Fetches fetches = source.reads.fetches;
    for (const SlowShard& shard : slow_shards_)
      fetches = shard.source == name ? fetches - shard.own : fetches;
    const double median = median_of({source.mean_fetches.begin(), source.mean_fetches.end()});
    return {fetches.count, std::min(fetches.seconds, fetches.count * median)};
  }

  std::optional<Fault> find_slow_source() const {
    std::map<std::string, Fetches> read;
    for (const auto& [name, source] : run_.sources) {
      if (source.reads.fetches.count > 0) read[name] = usual_fetches(name);
    }
    if (!is_waiting() || waits_for_one_host() || read.size() < 2) return std::nullopt;
    const auto [name, own] =
        *std::ranges::max_element(read, {}, [](const auto& one) { return one.second.seconds; });
    read.erase(name);
    Fetches others;
    for (const auto& other : read) others += other.second;
    if (own.seconds < others.seconds ||
        own.mean() < std::max(kSlowFileSeconds, kOutlier * others.mean())) {
      return std::nullopt;
    }
    return Fault{name,
                 fmt::format("A fetch of {} takes {}, and one of the other sources {}.",
                             quote(name), time_span(own.mean()), time_span(others.mean())),
                 "Move it nearer, or fill the cache first with `headrace warm`."};
  }

  Faults source_faults() const {
    Faults faults;
    if (slow_source_) faults.push_back(*slow_source_);
    // A run that reads so many epochs of everything has the sources' sizes as their shares.
    const bool judges_drift =
        run_.missing_ranks() == 0 && run_.consumed.rows >= kRowsToJudgeDrift &&
        !std::ranges::all_of(run_.sources,
                             [](const auto& one) { return one.second.data.has_epoch_limit; });
    const bool are_failures_explained =
        run_.damage.count + run_.fatal_damage.count > 0 || !store_faults_.empty();
    for (const auto& [name, source] : run_.sources) {
      if (source.reads.failures > 0 && !are_failures_explained) {
        faults.push_back({name,
                          fmt::format("Reads of {} failed for good: {} in all.", quote(name),
                                      whole_number(source.reads.failures)),
                          "Run `headrace verify` on it."});
      }
      const double weight = share_of(source.due_tokens, run_.consumed.drawn);
      const double exposure = share_of(source.tokens, run_.consumed.drawn);
      if (judges_drift && std::abs(weight - exposure) > kMostDrift) {
        faults.push_back(
            {name,
             fmt::format("{} had {} of the {}, for a weight of {}.", quote(name), percent(exposure),
                         run_.consumed.is_by_samples ? "samples" : "tokens", percent(weight)),
             "A source has run out, or its rows are emptier than the others'. "
             "`headrace inspect` shows both."});
      }
      if (source.epochs > kMostEpochs && !source.data.has_epoch_limit) {
        faults.push_back({name,
                          fmt::format("{} has been read {:.1f} times.", quote(name), source.epochs),
                          "If that is not meant, lower its weight or set its `max_epochs`."});
      }
    }
    return faults;
  }

  Faults shard_faults() const {
    constexpr const char* kMend = "Restore the file, and check its source with `headrace verify`.";
    Faults faults;
    for (const auto& [file, damage] : run_.damage.by_kind) {
      faults.push_back({file,
                        fmt::format("{}. It cost {}, from step {} on.", printable(damage.problem),
                                    counted(damage.count, "masked segment"), damage.step),
                        kMend});
    }
    for (const auto& [file, damage] : run_.fatal_damage.by_kind) {
      if (!run_.damage.by_kind.contains(file))
        faults.push_back({file, printable(damage.problem) + ".", kMend});
    }
    for (const SlowShard& shard : slow_shards_) {
      faults.push_back(
          {shard.stem,
           fmt::format("A fetch of {} takes {}, and one of the rest of {} {}.",
                       printable(shard.stem), time_span(shard.own.mean()), quote(shard.source),
                       time_span(shard.others.mean())),
           "Look at the disk, server or storage class that holds it, or copy it anew."});
    }
    return faults;
  }

  Faults decoding_faults() const {
    Faults faults;
    const Decoded& decoded = run_.consumed.decoded;
    const double busy = std::min(
        share_of(decoded.thread_seconds, run_.timing.seconds + run_.timing.start_seconds), 1.0);
    if (is_waiting() && busy >= kBusyThreads) {
      faults.push_back(
          {"",
           fmt::format("The decoding threads are busy for {} of the time, and nodes decode {} of "
                       "the items.",
                       percent(busy), percent(share_of(decoded.node_items, decoded.items()))),
           "Give the loaders more cores, or nodes to decode on. If only some ranks wait, set "
           "`balance`."});
    }
    for (const auto& [item, incident] : run_.replaced.by_kind) {
      faults.push_back(
          {item,
           fmt::format("{}. It was replaced {}, from step {} on.", printable(incident.problem),
                       counted(incident.count, "time"), incident.step),
           "Mend it and index it again, or add it to its source's `exclude`."});
    }
    return faults;
  }

  Faults slow_ranks() const {
    if (!slow_shards_.empty()) return {};  // Whoever reads one looks slow.
    const double usual_ready =
        median_rank([](const RankSummary& rank) { return rank.timing.ready.p95; });
    const bool is_explained = slow_source_ || !store_faults_.empty();
    Faults faults;
    for (const auto& [number, rank] : run_.ranks) {
      const double stall = rank.timing.stall_ratio();
      const bool is_slow = fetches_slowly(rank) ||
                           (!is_explained && rank.timing.ready.p95 >= kOutlier * usual_ready);
      if (!waits_far_more(stall) || !is_slow) continue;
      faults.push_back(
          {std::to_string(number),
           fmt::format(
               "{} waits for {} of its time. Its fetches take {} and its batches {} at P95; "
               "the median rank's take {} and {}.",
               name_of(number, rank), percent(stall), time_span(rank.fetches.mean()),
               time_span(rank.timing.ready.p95), time_span(usual_fetch_), time_span(usual_ready)),
           "The others wait for it. Look at that host's network, disk and cores."});
    }
    return faults;
  }

  Faults rank_faults() const {
    Faults faults = slow_ranks();
    if (run_.missing_ranks() > 0) {
      uint64_t first = 0;
      while (run_.ranks.contains(first)) ++first;
      faults.push_back(
          {std::to_string(first),
           fmt::format("There is no log from {} of {} ranks, the first being rank {}.",
                       format_count(run_.missing_ranks()), format_count(run_.world_size), first),
           "Gather every host's logs into one folder. A rank that has none never "
           "asked for a batch."});
    }
    return faults;
  }

  // What a host would fetch if it fetched nothing twice: all of its sources, or what it has taken
  // and what it can hold ahead. None if they all fit, when a second fetch is a restart's.
  std::optional<double> bytes_needed(const CacheSummary& cache) const {
    double whole = 0;
    double taken = 0;
    for (const auto& [name, tokens] : cache.tokens) {
      const SourceData& data = run_.sources.at(name).data;
      const double bytes =
          (data.tokens * data.token_bytes) + (data.documents * kIndexBytesForEachDocument);
      whole += bytes;
      taken += bytes * share_of(tokens, data.tokens);
    }
    if (whole <= cache.capacity_bytes) return std::nullopt;
    return std::min(whole, taken + cache.capacity_bytes + cache.memory_bytes);
  }

  Faults cache_faults() const {
    Faults faults;
    for (const auto& [host, cache] : run_.caches) {
      const std::string which =
          fmt::format("The cache at {} on {}", printable(cache.dir), quote(host));
      const auto needed = bytes_needed(cache);
      if (cache.fallbacks > 0) {
        faults.push_back({host,
                          fmt::format("{} has a full or failing disk, which {} fetches went past.",
                                      which, whole_number(cache.fallbacks)),
                          "Free or mend the disk, or choose another with `cache_dir`."});
      } else if (needed && cache.fetched_bytes > (kMostRefetched * *needed) + kMiB) {
        faults.push_back({host,
                          fmt::format("{} fetched {} where {} would do. It holds {}.", which,
                                      byte_size(cache.fetched_bytes), byte_size(*needed),
                                      byte_size(cache.capacity_bytes)),
                          "Raise `cache_size`; `headrace inspect` says how much a run needs."});
      }
    }
    return faults;
  }

  // Less those of a source that is slower than its neighbours.
  Fetches usual_fetches_of(const std::vector<std::string>& sources) const {
    Fetches all;
    Fetches others;
    for (const std::string& name : sources) {
      all += usual_fetches(name);
      if (!slow_source_ || slow_source_->subject != name) others += usual_fetches(name);
    }
    return others.count > 0 ? others : all;
  }

  std::optional<Fault> store_fault(const std::string& store,
                                   const std::vector<std::string>& sources) const {
    const std::string name = store.empty() ? "the file system" : printable(store);
    Reads reads;
    for (const std::string& source : sources) reads += run_.sources.at(source).reads;
    if (reads.throttled + reads.server_errors > kMostRefused * reads.requests) {
      return Fault{store,
                   fmt::format("Of {} requests, {} answered {} with 429 and {} with 5xx.",
                               whole_number(reads.requests), name, whole_number(reads.throttled),
                               whole_number(reads.server_errors)),
                   "It is overloaded or failing. A larger cache, or a larger `block_tokens`, asks "
                   "it less often."};
    }
    if (reads.retries > kMostRetried * reads.requests) {
      return Fault{store,
                   fmt::format("Of {} requests to {}, {} had to be sent again.",
                               whole_number(reads.requests), name, whole_number(reads.retries)),
                   "Look at the network on the way to it."};
    }
    for (const std::string& one : sources) {
      const SourceLog& source = run_.sources.at(one);
      if (source.stuck_seconds < kStuckSeconds) continue;
      return Fault{store,
                   fmt::format("When the log ends, {} has not answered for {}, about {}.", name,
                               time_span(source.stuck_seconds), printable(source.stuck_file)),
                   "See whether it is up, and can be reached from the job's hosts."};
    }
    const double usual = usual_fetches_of(sources).mean();
    if (!is_waiting() || waits_for_one_host() || usual < kSlowStoreSeconds) return std::nullopt;
    return Fault{store,
                 fmt::format("A fetch from {} takes {}, and {} at P99.", name, time_span(usual),
                             time_span(reads.latency.p99)),
                 store.empty()
                     ? "Move the data to a faster disk, or give the loader more `threads`."
                     : "Fill the cache first with `headrace warm`, or move the data nearer."};
  }

  Faults error_faults() const {
    Faults faults;
    for (const auto& [problem, error] : run_.errors.by_kind) {
      faults.push_back(
          {std::to_string(error.rank),
           fmt::format("Rank {} at step {}: {}", error.rank, error.step, printable(problem)),
           "The step was not taken, and nothing was lost."});
    }
    return faults;
  }

  const Summary& run_;
  uint64_t worst_rank_ = 0;
  double worst_stall_ = 0;
  double usual_stall_ = 0;
  double usual_fetch_ = 0;
  std::vector<SlowShard> slow_shards_;
  std::optional<Fault> slow_source_;
  std::vector<uint64_t> unanswered_;                        // Ranks.
  std::map<std::string, std::vector<std::string>> stores_;  // Their sources.
  Faults store_faults_;
};

}  // namespace

std::vector<Check> diagnose(const Summary& summary) { return Troubleshooter(summary).checks(); }

}  // namespace headrace::report
