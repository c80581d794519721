#include "report/diagnosis.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/wording.h"

namespace headrace::report {
namespace {

constexpr double kWaiting = 0.05;  // Of a rank's time.
constexpr double kLeastFill = 0.9;
constexpr double kOutlier = 4;  // Times the others.
constexpr double kSlowFileSeconds = 0.01;
constexpr double kSlowStoreSeconds = 0.05;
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

class Troubleshooter {
 public:
  explicit Troubleshooter(const Summary& run) : run_(run) {
    std::vector<double> stalls;
    stalls.reserve(run.ranks.size());
    for (const auto& [number, rank] : run.ranks) {
      stalls.push_back(rank.timing.stall_ratio());
      if (stalls.back() <= worst_stall_) continue;
      worst_stall_ = stalls.back();
      worst_rank_ = number;
    }
    usual_stall_ = median_of(std::move(stalls));
    for (const auto& [name, source] : run.sources) {
      if (worst_stall_ >= kWaiting) find_slow_shards(name, source);
      if (!source.data.store.empty()) stores_[source.data.store] += source.reads;
    }
    slow_source_ = find_slow_source();
  }

  std::vector<Check> checks() const {
    std::vector<Check> causes = {
        check("source", "Is a source at fault?", "No.", source_faults()),
        check("shard", "Is a shard at fault?", "No.", shard_faults()),
        check("rank", "Is a rank at fault?", "No.", rank_faults()),
        check("cache", "Is a cache at fault?",
              run_.caches.empty() ? "No: all sources are local." : "No.", cache_faults()),
        check("store", "Is a store at fault?",
              stores_.empty() ? "No: all sources are local." : "No.", store_faults())};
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
    } else if (run_.consumed.rows == 0 && run_.timing.start_seconds > 0) {
      faults.push_back(
          {"", fmt::format("It has had no batch, after {}.", time_span(run_.timing.start_seconds)),
           is_explained ? "The causes follow." : "See whether a batch failed."});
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
    if (consumed.padding > 0 && consumed.fill() < kLeastFill) {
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

  // Less those of its slow shards.
  Fetches usual_fetches(const std::string& name) const {
    Fetches fetches = run_.sources.at(name).reads.fetches;
    for (const SlowShard& shard : slow_shards_)
      fetches = shard.source == name ? fetches - shard.own : fetches;
    return fetches;
  }

  // If only some ranks wait, the cause lies with them.
  std::optional<Fault> find_slow_source() const {
    std::map<std::string, Fetches> read;
    for (const auto& [name, source] : run_.sources) {
      if (source.reads.fetches.count > 0) read[name] = usual_fetches(name);
    }
    if (usual_stall_ < kWaiting || read.size() < 2) return std::nullopt;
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
    const bool judges_drift = run_.missing_ranks() == 0 && run_.consumed.rows >= kRowsToJudgeDrift;
    for (const auto& [name, source] : run_.sources) {
      if (source.reads.failures > 0 && !has_damage(name)) {
        faults.push_back({name,
                          fmt::format("Reads of {} failed for good: {} in all.", quote(name),
                                      whole_number(source.reads.failures)),
                          "Run `headrace verify` on it."});
      }
      const double weight = share_of(source.due_tokens, run_.consumed.tokens);
      const double exposure = share_of(source.tokens, run_.consumed.tokens);
      if (judges_drift && std::abs(weight - exposure) > kMostDrift) {
        faults.push_back({name,
                          fmt::format("{} had {} of the tokens, for a weight of {}.", quote(name),
                                      percent(exposure), percent(weight)),
                          "A source has run out, or its rows are emptier than the others'. "
                          "`headrace inspect` shows both."});
      }
      if (source.epochs > kMostEpochs) {
        faults.push_back({name,
                          fmt::format("{} has been read {:.1f} times.", quote(name), source.epochs),
                          "If that is not meant, lower its weight or set its `max_epochs`."});
      }
    }
    return faults;
  }

  bool has_damage(const std::string& source) const {
    return std::ranges::find(run_.damage.first, source, &Incident::source) !=
           run_.damage.first.end();
  }

  Faults shard_faults() const {
    Faults faults;
    std::set<std::string> named;
    for (const Incident& damage : run_.damage.first) {
      // A problem starts with its file.
      const std::string file = damage.problem.substr(0, damage.problem.find(": "));
      if (!named.insert(file).second) continue;
      faults.push_back({file,
                        fmt::format("{}. Rank {} first masked it at step {}; {} of the run masked.",
                                    printable(damage.problem), damage.rank, damage.step,
                                    counted(run_.damage.count, "segment")),
                        "Restore the file, and check the source with `headrace verify`."});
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

  Faults rank_faults() const {
    Faults faults;
    for (const auto& [number, rank] : run_.ranks) {
      const double stall = rank.timing.stall_ratio();
      if (stall < std::max(kWaiting, kOutlier * usual_stall_)) continue;
      faults.push_back(
          {std::to_string(number),
           fmt::format("Rank {} on {} waits for {} of its time, and the median rank for {}. Its "
                       "fetches take {}.",
                       number, quote(fmt::format("{}", fmt::join(rank.hosts, ", "))),
                       percent(stall), percent(usual_stall_), time_span(rank.fetches.mean())),
           "The others wait for it at every step. Look at that host's network, disk and cores."});
    }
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
  // and what it can hold ahead.
  double bytes_needed(const CacheSummary& cache) const {
    double whole = 0;
    double taken = 0;
    for (const auto& [name, tokens] : cache.tokens) {
      const SourceData& data = run_.sources.at(name).data;
      const double bytes =
          (data.tokens * data.token_bytes) + (data.documents * kIndexBytesForEachDocument);
      whole += bytes;
      taken += bytes * share_of(tokens, data.tokens);
    }
    return std::min(whole, taken + cache.capacity_bytes + cache.memory_bytes);
  }

  Faults cache_faults() const {
    Faults faults;
    for (const auto& [host, cache] : run_.caches) {
      const std::string which =
          fmt::format("The cache at {} on {}", printable(cache.dir), quote(host));
      const double needed = bytes_needed(cache);
      if (cache.fallbacks > 0) {
        faults.push_back({host,
                          fmt::format("{} has a full or failing disk, which {} fetches went past.",
                                      which, whole_number(cache.fallbacks)),
                          "Free or mend the disk, or choose another with `cache_dir`."});
      } else if (cache.fetched_bytes > (kMostRefetched * needed) + kMiB) {
        faults.push_back({host,
                          fmt::format("{} fetched {} where {} would do. It holds {}.", which,
                                      byte_size(cache.fetched_bytes), byte_size(needed),
                                      byte_size(cache.capacity_bytes)),
                          "Raise `cache_size`; `headrace inspect` says how much a run needs."});
      }
    }
    return faults;
  }

  // Less those of a source that is slower than its neighbours there.
  Fetches usual_fetches_from(const std::string& store) const {
    Fetches all;
    Fetches others;
    for (const auto& [name, source] : run_.sources) {
      if (source.data.store != store) continue;
      all += usual_fetches(name);
      if (!slow_source_ || slow_source_->subject != name) others += usual_fetches(name);
    }
    return others.count > 0 ? others : all;
  }

  Faults store_faults() const {
    Faults faults;
    for (const auto& [store, reads] : stores_) {
      const Fetches usual = usual_fetches_from(store);
      if (reads.throttled + reads.server_errors > kMostRefused * reads.requests) {
        faults.push_back(
            {store,
             fmt::format("Of {} requests, {} answered {} with 429 and {} with 5xx.",
                         whole_number(reads.requests), printable(store),
                         whole_number(reads.throttled), whole_number(reads.server_errors)),
             "It is overloaded or failing. A larger cache, or a larger "
             "`block_tokens`, asks it less often."});
      } else if (reads.retries > kMostRetried * reads.requests) {
        faults.push_back({store,
                          fmt::format("Of {} requests to {}, {} had to be sent again.",
                                      whole_number(reads.requests), printable(store),
                                      whole_number(reads.retries)),
                          "Look at the network on the way to it."});
      } else if (usual_stall_ >= kWaiting && usual.mean() >= kSlowStoreSeconds) {
        faults.push_back({store,
                          fmt::format("A fetch from {} takes {}, and {} at P99.", printable(store),
                                      time_span(usual.mean()), time_span(reads.latency.p99)),
                          "Fill the cache first with `headrace warm`, or move the data nearer."});
      }
    }
    return faults;
  }

  Faults error_faults() const {
    Faults faults;
    std::set<std::string> named;
    for (const Incident& error : run_.errors.first) {
      if (!named.insert(error.problem).second) continue;
      faults.push_back(
          {std::to_string(error.rank),
           fmt::format("Rank {} at step {}: {}", error.rank, error.step, printable(error.problem)),
           "The step was not taken, and nothing was lost."});
    }
    return faults;
  }

  const Summary& run_;
  uint64_t worst_rank_ = 0;
  double worst_stall_ = 0;
  double usual_stall_ = 0;
  std::vector<SlowShard> slow_shards_;
  std::optional<Fault> slow_source_;
  std::map<std::string, Reads> stores_;
};

}  // namespace

std::vector<Check> diagnose(const Summary& summary) { return Troubleshooter(summary).checks(); }

Json report_json(const Summary& summary, const std::vector<Check>& diagnosis) {
  const auto count = [](double value) { return static_cast<uint64_t>(std::min(value, 1e19)); };
  Json result = {{"processes", summary.processes},
                 {"ranks", summary.ranks.size()},
                 {"seconds", summary.seconds()},
                 {"tokens", count(summary.consumed.tokens)},
                 {"loss_tokens", count(summary.loss_tokens)},
                 {"fill", summary.consumed.fill()},
                 {"stall_ratio", summary.timing.stall_ratio()},
                 {"tokens_per_second", summary.tokens_per_second()},
                 {"notes", summary.notes}};
  for (const Check& check : diagnosis) {
    Json faults = Json::array();
    for (const auto& [subject, problem, advice] : check.faults)
      faults.push_back({{"subject", subject}, {"problem", problem}, {"advice", advice}});
    result["diagnosis"].push_back({{"check", check.name},
                                   {"question", check.question},
                                   {"answer", check.answer},
                                   {"faults", std::move(faults)}});
  }
  for (const Method& method : summary.methods) result["methods"].push_back(method.record.json());
  return result;
}

}  // namespace headrace::report
