// A host's ranks share its cache, so one reader stands for them all. It reads every manifest, then
// the lengths of its rows' windows, and then the rows' own pages.
#include "generated_store.h"
#include "loader/sources.h"
#include "simulation/workload.h"

namespace headrace::simulation {
namespace {

constexpr uint32_t kRanksOfHost = 8;
constexpr size_t kReadsAtOnce = 64;
constexpr uint32_t kSeqLen = 4096;

Interval in_pages(Interval range, uint64_t size) {
  const Interval pages = pages_of(range);
  return {pages.begin * kPageBytes, std::min(pages.end * kPageBytes, size)};
}

class Planner {
 public:
  Planner(World& world, Workload& workload) : world_(world), workload_(workload) {}

  void add(const Source& source, const PlannedRow& row, Stage& lengths, Stage& tokens) {
    auto [found, is_new] = windows_.try_emplace(row.window_id());
    Packed& window = found->second;
    if (is_new) window = open(source, row);
    if (std::exchange(window.last_reader, &lengths) != &lengths)
      lengths.reads.insert(lengths.reads.end(), window.lengths.begin(), window.lengths.end());
    for (const Piece& piece : window.rows[row.position.row]) {
      for (const auto& extent :
           source.dataset()->extents({piece.position, piece.position + piece.length})) {
        const File& file = file_of(source, extent.shard, false);
        tokens.reads.push_back({&file, in_pages(extent.bytes, file.object.size)});
      }
    }
  }

 private:
  struct Packed {
    PackedRows rows;
    std::vector<Read> lengths;
    const Stage* last_reader = nullptr;
  };

  const File& file_of(const Source& source, size_t number, bool is_index) {
    const ShardInfo& shard = source.dataset()->manifest().shards[number];
    return world_.file(fmt::format("{}/{}.{}", source.name(), shard.pair, is_index ? "idx" : "bin"),
                       is_index ? shard.index_bytes : 4 * shard.tokens);
  }

  void order(const Read& read) {
    for_each_block(read.range, [&](uint64_t index, Interval part) {
      workload_.planned.push_back({read.file->object, index, slices_of(part)});
    });
  }

  // The nodes are told of all of it. A stretch's lengths lie as far into the index as it does into
  // the tokens.
  Packed open(const Source& source, const PlannedRow& row) {
    const Window window = row.window();
    Packed packed{window.pack(source)};
    for (const Interval& stretch : source.tokens_of(window)) {
      for (const Dataset::Extent& extent : source.dataset()->extents(stretch)) {
        const File& tokens = file_of(source, extent.shard, false);
        const File& index = file_of(source, extent.shard, true);
        const uint64_t at = extent.bytes.begin * index.object.size / tokens.object.size;
        packed.lengths.push_back({&index, in_pages({at, at + kPageBytes}, index.object.size)});
        order(packed.lengths.back());
        order({&tokens, extent.bytes});
      }
    }
    return packed;
  }

  World& world_;
  Workload& workload_;
  std::map<WindowId, Packed> windows_;
};

}  // namespace

Workload first_batch(World& world, const Field& job) {
  const auto hosts = static_cast<uint32_t>(job["readers"].integer(1, kLargestBatch / kRanksOfHost));
  const uint64_t count = job["sources"].integer(1, kMostSources);
  Traffic traffic;
  const auto store = make_generated_store(
      std::vector(count, divide_up(job["tokens"].integer() / count, generated_shard_tokens())),
      traffic);
  Recipe recipe{.origin = "the recipe",
                .shuffle = {.seed = world.events.draw() >> 1U},
                .curriculum = {.seq_len = kSeqLen, .global_batch = hosts * kRanksOfHost}};
  Workload workload{.processes_of_reader = kRanksOfHost};
  Stage& manifests = workload.stages.emplace_back(Stage{{}, kReadsAtOnce});
  for (uint64_t number = 0; number < count; ++number) {
    const std::string name = fmt::format("source-{}", number);
    recipe.paths[name] = fmt::format("/{}", number);
    recipe.curriculum.sources[name] = {1.0 / static_cast<double>(number + 1), 0};
    const uint64_t bytes = store->open(fmt::format("/{}/{}", number, kManifestName))->info().size;
    workload.files.push_back(&world.file(fmt::format("{}/{}", name, kManifestName), bytes));
    manifests.reads.push_back({workload.files.back(), {0, bytes}});
  }
  const OpenRecipe opened([&store](const std::string& key) { return Place{store, key}; }, recipe);
  const auto sources = opened.sources_of(opened.fresh_run());
  const auto plan = make_plan(opened.fresh_run(), sources);
  Planner planner(world, workload);
  for (uint64_t host = 0; host < hosts; ++host) {
    Stage& lengths = workload.stages.emplace_back(Stage{{}, kReadsAtOnce});
    Stage& tokens = workload.stages.emplace_back(Stage{{}, kReadsAtOnce});
    for (const PlannedRow& row : plan->rows(0, {host * kRanksOfHost, (host + 1) * kRanksOfHost}))
      planner.add(*sources[row.source], row, lengths, tokens);
    workload.readers.push_back({&manifests, &lengths, &tokens});
  }
  return workload;
}

}  // namespace headrace::simulation
