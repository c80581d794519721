// Starts one rank of 4,096 in a run of 1,000 sources and 15 T tokens that was edited 32 times, and
// then seeks about in it. The store is simulated: it makes real shard bytes as they are read.
//
// Usage: bench_generated_run SEED [finite]. Prints JSON.
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "generated_store.h"
#include "loader/loader.h"

namespace headrace {
namespace {

constexpr uint64_t kSources = 1000;
constexpr uint64_t kTokens = 15'000'000'000'000;
constexpr uint32_t kWorldSize = 4096;
constexpr uint32_t kBatch = 16'384;
constexpr uint32_t kSeqLen = 4096;
constexpr uint64_t kSteps = kTokens / kBatch / kSeqLen;
constexpr uint64_t kEdits = 32;

// Sizes fall with rank, as in real mixtures: from 2 T tokens down to 2 B.
std::vector<uint64_t> shards_by_source() {
  double harmonic = 0;
  for (uint64_t rank = 1; rank <= kSources; ++rank) harmonic += 1.0 / static_cast<double>(rank);
  const double largest =
      static_cast<double>(kTokens) / static_cast<double>(generated_shard_tokens()) / harmonic;
  std::vector<uint64_t> shards;
  for (uint64_t rank = 1; rank <= kSources; ++rank) {
    shards.push_back(divide_up(static_cast<uint64_t>(largest), rank));
  }
  return shards;
}

// Every edit gives every source a new weight, from half to one and a half times its size.
Recipe recipe_of_edit(const std::vector<uint64_t>& shards, uint64_t seed, uint64_t edit,
                      bool finite) {
  Recipe recipe{.origin = "the recipe",
                .shuffle = {.seed = seed},
                .curriculum = {.seq_len = kSeqLen, .global_batch = kBatch}};
  for (uint64_t source = 0; source < kSources; ++source) {
    const std::string name = fmt::format("source-{}", source);
    const uint64_t weight = shards[source] * (500 + scale_to(mix(mix(seed, edit), source), 1000));
    recipe.paths[name] = fmt::format("/{}", source);
    recipe.curriculum.sources[name] = {static_cast<double>(weight), finite ? 1U : 0U};
  }
  return recipe;
}

// Not from getrusage, whose peak starts at that of the process that ran this one.
uint64_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (uint64_t kib = 0; word == "VmHWM:" && status >> kib) return kib * kKiB;
  }
  throw Error(Code::kIo, "/proc/self/status: has no VmHWM");
}

Json measure(uint64_t seed, bool finite) {
  Traffic traffic;
  const std::vector<uint64_t> shards = shards_by_source();
  const auto store = make_generated_store(shards, traffic);
  const auto make_opener = [&]() -> Opener {
    return [&](const std::string& key) { return Place{store, key}; };
  };

  Recipe recipe = recipe_of_edit(shards, seed, 0, finite);
  State state{.run = OpenRecipe(make_opener(), recipe).fresh_run()};
  for (uint64_t edit = 1; edit <= kEdits; ++edit) {
    recipe = recipe_of_edit(shards, seed, edit, finite);
    state.step = edit * kSteps / (kEdits + 2);
    state.run = resume_run(state, start_run(recipe, state.run.sources));
  }
  const std::string saved = encode_state(state.run, state.step + 1000);

  std::optional<Loader> loader;
  // What the threads have read ahead by the time the batch arrives is counted too.
  const auto timed = [&](const std::function<void()>& move) -> Json {
    traffic.requests = traffic.bytes = 0;
    const auto start = std::chrono::steady_clock::now();
    move();
    if (!loader->next()) throw Error(Code::kUsage, "the run ended early");
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    Json figures = {{"seconds", elapsed.count()},
                    {"requests", traffic.requests.load()},
                    {"bytes", traffic.bytes.load()}};
    loader->pause();
    return figures;
  };
  Json result = {{"state_bytes", saved.size()}};
  result["first_batch"] = timed([&] {
    const auto rank = static_cast<uint32_t>(scale_to(mix(seed, 0), kWorldSize));
    loader.emplace(make_opener, recipe, LoaderOptions{.rank = rank, .world_size = kWorldSize});
    loader->load_state(saved);
  });
  for (const uint64_t step : {uint64_t{0}, scale_to(mix(seed, 1), kSteps), kSteps - 1,
                              finite ? kSteps / 2 : 1000 * kSteps}) {
    result["seeks"].push_back(timed([&] { loader->seek(step); }));
  }
  result["peak_bytes"] = peak_bytes();
  return result;
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  if (argc < 2) return 2;
  fmt::print("{}\n", headrace::measure(std::stoull(argv[1]), argc > 2).dump());
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
