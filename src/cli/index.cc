#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "dataset/describe.h"
#include "dataset/indexer.h"
#include "store/read_ahead.h"

namespace headrace {
namespace {

int index_and_report(const Context& context, const IndexArguments& arguments) {
  std::optional<TokenizerInfo> tokenizer;
  if (!arguments.tokenizer.name.empty())
    tokenizer = load_tokenizer(arguments.tokenizer, context.plugins).info;
  std::vector<Place> patterns(arguments.pairs.size());
  std::ranges::transform(arguments.pairs, patterns.begin(), with_read_ahead(context.opener));
  const Place output = context.opener(arguments.output);

  ProgressBar bar("Indexing", context.quiet);
  const Manifest manifest = index_pairs(
      patterns, output, tokenizer, [&](uint64_t done, uint64_t total) { bar.update(done, total); },
      {arguments.column, arguments.dtype});
  const Dataset dataset(output, context.opener);
  bar.note(fmt::format("Indexed {} and {} in {}: {}", counted(dataset.documents(), "document"),
                       counted(dataset.tokens(), "token"),
                       counted(manifest.shards.size(), manifest.mds ? "MDS shard" : "pair"),
                       arguments.output));
  if (context.json) print_json(describe(dataset));
  return 0;
}

}  // namespace

int run_index(const Context& context, const IndexArguments& arguments) {
  const auto command = [&] { return index_and_report(context, arguments); };
  return context.opener(arguments.output).is_remote() ? run_stoppable(command) : command();
}

}  // namespace headrace
