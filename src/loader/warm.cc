#include "loader/warm.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "cache/cached_store.h"
#include "dataset/file_set.h"
#include "loader/feed.h"
#include "loader/survey.h"

namespace headrace {
namespace {

constexpr unsigned kThreads = 48;
constexpr uint64_t kPartBytes = DiskCache::kMostPages * kPageBytes;
// Ends the search in an endless run that has a source that it never draws.
constexpr uint64_t kMostSteps = uint64_t{1} << 20U;

// Fetches for one cache, and their count of bytes.
class Filling {
 public:
  explicit Filling(std::shared_ptr<HostCache> cache)
      : cache_(std::move(cache)), capacity_bytes_(cache_->usage().capacity_bytes) {
    if (cache_->options().disk_bytes == 0) throw Error(Code::kUsage, "the cache's size is 0");
    if (capacity_bytes_ == 0) throw unusable();
  }

  uint64_t capacity_bytes() const { return capacity_bytes_; }

  void add(uint64_t bytes, std::function<void()> fetch) {
    total_bytes_ += bytes;
    fetches_.emplace_back(bytes, std::move(fetch));
  }

  void add_parts(uint64_t size, const std::function<void(Interval)>& fetch) {
    for (uint64_t at = 0; at < size; at += kPartBytes) {
      const Interval part{at, std::min(at + kPartBytes, size)};
      add(part.size(), [fetch, part] { fetch(part); });
    }
  }

  Warmed run(const Progress& progress) {
    std::atomic<uint64_t> done_bytes = 0;
    parallel_for(
        fetches_.size(), kThreads,
        [&](size_t i) {
          fetches_[i].second();
          done_bytes += fetches_[i].first;
          if (cache_->counters().unstored_bytes > 0) throw unusable();
        },
        [&] { progress(done_bytes, total_bytes_); });
    return {total_bytes_, std::min<uint64_t>(cache_->counters().fetched_bytes, total_bytes_)};
  }

 private:
  Error unusable() const {
    return {Code::kIo, "{}: the cache's disk is full or failing", cache_->options().dir};
  }

  std::shared_ptr<HostCache> cache_;
  uint64_t capacity_bytes_;
  uint64_t total_bytes_ = 0;
  std::vector<std::pair<uint64_t, std::function<void()>>> fetches_;
};

void fetch_samples(const MediaDataset& dataset, Interval samples) {
  for (StoredRange& range : dataset.ranges_of(samples)) {
    for (const Interval all = range.bytes; range.bytes.begin < all.end;
         range.bytes.begin = range.bytes.end) {
      range.bytes.end = std::min(range.bytes.begin + kPartBytes, all.end);
      dataset.fetch(range);
    }
  }
}

void add_media(const std::shared_ptr<const MediaSource>& source, Filling& filling) {
  const uint64_t samples = source->dataset().samples();
  const uint64_t each = divide_up(4 * kPartBytes, source->mean_bytes() + 1);
  for (uint64_t first = 0; first < samples; first += each) {
    const Interval some{first, std::min(first + each, samples)};
    filling.add(some.size() * source->mean_bytes(),
                [source, some] { fetch_samples(source->dataset(), some); });
  }
}

// What some steps need of one window: all of it, or some rows.
struct Need {
  PlannedRow first;
  bool is_whole = false;
  std::vector<uint64_t> rows;
  uint64_t bytes = 0;

  void fetch(const std::shared_ptr<const Source>& source) const {
    OpenWindow window(first.window(), source, std::make_shared<WindowMemory>(0));
    for (size_t block = 0; is_whole && block < window.count_blocks(); ++block)
      window.fetch_block(block, OpenWindow::Supply::kCache);
    for (const uint64_t row : rows) {
      for (const Piece& piece : window.row(row)) {
        if (source->is_media())
          fetch_samples(source->media()->dataset(), {piece.document, piece.document + 1});
        else
          window.fetch_piece(piece);
      }
    }
  }
};

uint64_t bytes_of(const Dataset& dataset) {
  uint64_t bytes = dataset.tokens() * width_of(dataset.manifest().token_type);
  for (const ShardInfo& shard : dataset.manifest().shards) bytes += shard.index_bytes;
  if (dataset.has_masks()) bytes += mask_bytes(dataset.tokens());
  return bytes;
}

// What some steps need of one remote source.
struct SourceNeeds {
  // Steps that go over a source more than once are served by all of its files.
  bool wants_all() const { return window_bytes >= all_bytes; }
  uint64_t bytes() const { return std::min(window_bytes, all_bytes); }

  void add(const PlannedRow& row, const Source& source, const Survey& survey) {
    if (wants_all()) return;
    Need& need = windows.try_emplace(row.window_id(), Need{.first = row}).first->second;
    if (need.is_whole) return;
    window_bytes -= need.bytes;
    need.is_whole = survey.is_worth_whole(row) || Survey::is_worth_whole(row, need.rows.size());
    need.rows.push_back(row.position.row);
    if (need.is_whole) need.rows.clear();
    const WindowCost cost = source.cost_of(row);
    need.bytes =
        cost.index_bytes + (need.is_whole ? cost.token_bytes : need.rows.size() * cost.row_bytes);
    window_bytes += need.bytes;
  }

  void hand_over(const std::shared_ptr<const Source>& source, Filling& filling) const {
    if (!wants_all()) {
      for (const auto& entry : windows) {
        filling.add(entry.second.bytes, [&entry, source] { entry.second.fetch(source); });
      }
      return;
    }
    if (source->is_media()) {
      add_media(source->media(), filling);
      return;
    }
    const auto dataset = source->dataset();
    const std::vector<ShardInfo>& shards = dataset->manifest().shards;
    for (size_t shard = 0; shard < shards.size(); ++shard) {
      for (const bool is_index : {false, true}) {
        const uint64_t size = is_index
                                  ? shards[shard].index_bytes
                                  : shards[shard].tokens * width_of(dataset->manifest().token_type);
        filling.add_parts(size, [dataset, shard, is_index](Interval part) {
          (is_index ? dataset->shard(shard).index.file() : dataset->shard(shard).tokens)
              .fetch(part);
        });
      }
      filling.add_parts(
          dataset->has_masks() ? mask_bytes(shards[shard].tokens) : 0,
          [dataset, shard](Interval part) { dataset->shard(shard).mask.fetch(part); });
    }
  }

  uint64_t all_bytes = 0;
  uint64_t window_bytes = 0;
  std::map<WindowId, Need> windows;
};

Error too_large(std::string_view what, const Filling& filling) {
  return {Code::kIo, "{}, and the cache holds {}", what, format_size(filling.capacity_bytes())};
}

// By number, and with nothing needed yet.
std::map<uint32_t, SourceNeeds> remote_sources(const Explainer& run) {
  std::map<uint32_t, SourceNeeds> needs;
  for (uint32_t number = 0; number < run.sources().size(); ++number) {
    if (!run.recipe().paths.contains(run.sources()[number]->name())) continue;
    const Source& source = *run.sources()[number];
    if (source.remote() != nullptr)
      needs[number].all_bytes =
          source.is_media() ? source.stored_bytes() : bytes_of(*source.dataset());
  }
  return needs;
}

}  // namespace

Warmed warm_place(const Opener& opener, const std::string& typed, const Progress& progress) {
  const Place place = opener(typed);
  const FileSet files = find_file_set(opener, place, &Place::is_far);
  if (files.empty()) {
    if (!place.is_remote() && (place.stat() || find_pair(place))) return {};
    throw Error(Code::kNotFound, "{}: no such file, and no file matches it", place.key);
  }
  Filling filling(cache_of({files.begin()->second.first, ""}));
  uint64_t bytes = 0;
  for (const auto& [name, file] : files)
    bytes += divide_up(file.second.size, kPageBytes) * kPageBytes;
  if (bytes > filling.capacity_bytes()) {
    throw too_large(fmt::format("{}: needs {}", place.key, format_size(bytes)), filling)
        .with_hint("give a larger --cache-size, or warm a recipe's next steps");
  }
  for (const auto& [name, file] : files) {
    filling.add_parts(file.second.size, [reader = file.first->open_version(file.second)](
                                            Interval part) { reader->fetch(part); });
  }
  return filling.run(progress);
}

Warmed warm_run(Explainer& run, Interval steps, const Ranks& ranks, const Progress& progress) {
  expect_step(run.plan(), run.recipe(), steps.begin, steps.begin);
  check_shapes(run.run(), run.plan().stages(), run.recipe(), steps.begin,
               {.world_size = ranks.world_size});
  if (!run.cache()) return {.steps = {steps.begin, steps.begin}};
  Filling filling(run.cache());
  // The rest is for the errors of the estimates, and what eviction takes a little early.
  const uint64_t room_bytes = filling.capacity_bytes() / 10 * 9;
  const uint64_t end_step = run.recipe().steps.value_or(kNever);
  Survey survey([&](uint64_t step) { return plan_step(run.plan(), step, end_step, ranks); },
                steps.begin);
  std::map<uint32_t, SourceNeeds> needs = remote_sources(run);
  uint64_t step = steps.begin;
  uint64_t bytes = 0;
  const auto is_covered = [&needs] {
    return std::ranges::all_of(needs, [](const auto& entry) { return entry.second.wants_all(); });
  };
  for (; step < std::min(steps.end, steps.begin + kMostSteps) && survey.peek() != nullptr;
       ++step, survey.pop()) {
    check_interrupt();
    step = std::min(survey.peek()->step, steps.end);
    if (step == steps.end) break;
    if (is_covered()) {
      step = std::min(steps.end, end_step);
      break;
    }
    for (const PlannedRow& row : survey.peek()->rows) {
      const auto found = row.layout ? needs.find(row.source) : needs.end();
      if (found == needs.end()) continue;
      bytes -= found->second.bytes();
      found->second.add(row, *run.sources()[row.source], survey);
      bytes += found->second.bytes();
    }
    if (bytes <= room_bytes) continue;
    if (steps.end == kNever && step > steps.begin) break;
    throw too_large(fmt::format("{}: steps {} to {} need {}", run.recipe().origin, steps.begin,
                                step, format_size(bytes)),
                    filling)
        .with_hint(fmt::format("give a larger --cache-size, or --steps {}: for as many as fit",
                               steps.begin));
  }
  if (survey.peek() == nullptr) survey.check();
  for (const auto& [number, of_source] : needs) of_source.hand_over(run.sources()[number], filling);
  Warmed warmed = filling.run(progress);
  warmed.steps = {steps.begin, step};
  return warmed;
}

}  // namespace headrace
