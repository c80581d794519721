#include "report/summary.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "store/glob.h"

namespace headrace::report {
namespace {

constexpr size_t kMostBins = 100;
constexpr size_t kMostNotes = 20;

bool is_log_name(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.starts_with("rank-") && lower.ends_with(".jsonl");
}

// Spreads what happened between two moments evenly over the bins between them.
void spread(const Moment& from, const Moment& to, double bin_seconds, std::vector<Moment>& bins) {
  const auto last = static_cast<double>(bins.size() - 1);
  const double begin = std::clamp(from.time / bin_seconds, 0.0, last + 0.999);
  const double end = std::clamp(to.time / bin_seconds, begin + 1e-6, last + 1);
  for (auto bin = static_cast<size_t>(begin); static_cast<double>(bin) < end; ++bin) {
    const auto low = static_cast<double>(bin);
    const double share = (std::min(low + 1, end) - std::max(low, begin)) / (end - begin);
    const auto part = [&](double Moment::* total) {
      bins[bin].*total += share * std::max(to.*total - from.*total, 0.0);
    };
    for (const auto total :
         {&Moment::seconds, &Moment::stall_seconds, &Moment::tokens, &Moment::padding}) {
      part(total);
    }
  }
}

}  // namespace

std::pair<bool, bool> Summary::place_among_peers(const ProcessLog& process) {
  const Method& start = process.methods.front();
  auto& stints = stints_[{start.digest, start.first_step, process.world_size, process.rank}];
  for (Stint& stint : stints) {
    if (start.time <= stint.ended && stint.began <= process.last_time)
      return {false, stint.context_ranks.insert(process.context_rank).second};
  }
  stints.push_back({start.time, process.last_time, {process.context_rank}});
  return {true, true};
}

void Summary::add_sources(const ProcessLog& process, bool counts_tokens) {
  CacheSummary* const cache = process.cache_dir.empty() ? nullptr : &caches[process.host];
  if (cache != nullptr) {
    cache->dir = process.cache_dir;
    cache->capacity_bytes = std::max(cache->capacity_bytes, process.cache_bytes);
    cache->memory_bytes += process.memory_bytes;
  }
  for (const auto& [name, own] : process.sources) {
    SourceLog& source = sources[name];
    if (own.data.token_bytes > 0 || source.data.token_bytes == 0) source.data = own.data;
    source.epochs = std::max(source.epochs, own.epochs);
    source.reads += own.reads;
    if (own.reads.fetches.count > 0)
      source.mean_fetches.push_back(static_cast<float>(own.reads.fetches.mean()));
    if (own.stuck_seconds > source.stuck_seconds) {
      source.stuck_file = own.stuck_file;
      source.stuck_seconds = own.stuck_seconds;
    }
    for (const auto& [file, fetches] : own.slowest_files) source.slowest_files[file] += fetches;
    if (counts_tokens) {
      source.tokens += own.tokens;
      source.due_tokens += own.due_tokens;
    }
    ranks[process.rank].fetches += own.reads.fetches;
    if (cache == nullptr || own.data.store.empty()) continue;
    cache->fallbacks += own.reads.fallbacks;
    cache->fetched_bytes += own.reads.fetched_bytes;
    cache->tokens[name] += own.tokens;
  }
}

void Summary::add_method(Method method) {
  const auto known = std::ranges::find(methods, method.identity, &Method::identity);
  if (known != methods.end()) {
    if (known->time <= method.time) return;
    methods.erase(known);
  }
  const auto place = std::ranges::upper_bound(methods, method.time, {}, &Method::time);
  methods.insert(place, std::move(method));
}

void Summary::add(ProcessLog process) {
  const double began = process.methods.front().time;
  first_time = processes++ == 0 ? began : std::min(first_time, began);
  last_time = std::max(last_time, process.last_time);
  if (began >= latest_start_) {
    latest_start_ = began;
    world_size = process.world_size;
  }
  const auto [is_first, is_first_of_slice] = place_among_peers(process);
  RankSummary& rank = ranks[process.rank];
  rank.hosts.insert(process.host);
  rank.step = std::max(rank.step, process.step);
  rank.timing += process.timing;
  if (began >= rank.latest_start) {
    rank.latest_start = began;
    rank.unanswered_seconds = process.consumed.rows == 0 ? process.timing.start_seconds : 0;
  }
  timing += process.timing;
  add_sources(process, is_first);
  if (is_first_of_slice) loss_tokens += process.loss_tokens;
  if (is_first) {
    consumed += process.consumed;
    rank.tokens += process.consumed.tokens;
    rank.padding += process.consumed.padding;
    rank.attention_cost += process.consumed.attention_cost;
    damage += process.damage;
    replaced += process.replaced;
  }
  fatal_damage += process.fatal_damage;
  errors += process.errors;
  histories.push_back({!is_first, began, std::move(process.moments)});
  for (Method& method : process.methods) add_method(std::move(method));
}

uint64_t Summary::missing_ranks() const {
  return world_size - std::distance(ranks.begin(), ranks.lower_bound(world_size));
}

// Over the time in which something ran, so that the hours between two jobs do not count.
double Summary::tokens_per_second() const {
  std::vector<std::pair<double, double>> spans;
  for (const History& history : histories) {
    if (!history.moments.empty()) spans.emplace_back(history.began, history.moments.back().time);
  }
  std::ranges::sort(spans);
  double running = 0;
  double covered = 0;
  for (const auto& [begin, end] : spans) {
    running += std::max(end - std::max(begin, covered), 0.0);
    covered = std::max(covered, end);
  }
  return share_of(consumed.tokens, running);
}

Summary summarize(const Place& place, const Progress& progress) {
  std::vector<ObjectInfo> files = find_files(place);
  if (const auto found = place.stat(); found && found->is_folder) {
    std::erase_if(files, [&](const ObjectInfo& file) {
      return !is_log_name(Place{place.store, file.key}.name());
    });
  }
  uint64_t total = 0;
  for (const ObjectInfo& file : files) total += file.size;
  Summary summary;
  uint64_t done = 0;
  for (const ObjectInfo& file : files) {
    if (auto process = read_process_log(*place.store->open(file.key), summary.notes))
      summary.add(std::move(*process));
    progress(done += file.size, total);
  }
  if (summary.processes == 0) {
    throw Error(Code::kNotFound, "{}: holds no run log{}", printable(place.key),
                summary.notes.empty() ? "" : ". " + summary.notes.front())
        .with_hint("a loader writes rank-*.jsonl in the folder that it is given as `run_log`");
  }
  if (const size_t count = summary.notes.size(); count > kMostNotes) {
    summary.notes.resize(kMostNotes);
    summary.notes.push_back(
        fmt::format("The like in {} more.", counted(count - kMostNotes, "file")));
  }
  return summary;
}

Timeline timeline_of(const Summary& summary) {
  size_t count = 1;
  for (const History& history : summary.histories) count = std::max(count, history.moments.size());
  count = std::min(count, kMostBins);
  Timeline timeline{std::max(summary.seconds(), 1e-3) / static_cast<double>(count),
                    std::vector<Timeline::Bin>(count)};
  for (const History& history : summary.histories) {
    std::vector<Moment> own(count);
    Moment before{.time = history.began - summary.first_time};
    for (Moment moment : history.moments) {
      moment.time -= summary.first_time;
      spread(std::exchange(before, moment), moment, timeline.bin_seconds, own);
    }
    for (size_t i = 0; i < count; ++i) {
      Timeline::Bin& bin = timeline.bins[i];
      bin.rank_seconds += own[i].seconds;
      bin.stall_ratio += own[i].stall_seconds;
      bin.worst_stall_ratio =
          std::max(bin.worst_stall_ratio, share_of(own[i].stall_seconds, own[i].seconds));
      if (history.is_peer) continue;
      bin.tokens += own[i].tokens;
      bin.padding += own[i].padding;
    }
  }
  for (Timeline::Bin& bin : timeline.bins)
    bin.stall_ratio = share_of(bin.stall_ratio, bin.rank_seconds);
  return timeline;
}

}  // namespace headrace::report
