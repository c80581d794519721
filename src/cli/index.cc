#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/media.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "dataset/describe.h"
#include "dataset/indexer.h"
#include "prepare/media/index_media.h"
#include "store/read_ahead.h"

namespace headrace {
namespace {

// False if the inputs are not media.
bool index_any_media(const Context& context, const PrepareOptions& options) {
  ProgressBar bar("Indexing", context.quiet);
  const auto warnings =
      index_media(options, context.opener, context.plugins,
                  [&](uint64_t done, uint64_t total) { bar.update(done, total); });
  if (warnings) report_media(context, "Indexed", options.output, *warnings, bar);
  return warnings.has_value();
}

int index_and_report(const Context& context, const IndexArguments& arguments) {
  const PrepareOptions& options = arguments.options;
  if (arguments.column.empty() && arguments.dtype.empty() && index_any_media(context, options))
    return 0;
  if (!options.on_error.empty()) {
    throw Error(Code::kUsage, "--on-error goes with media, and {} has none",
                quote(options.inputs.front()));
  }
  std::optional<TokenizerInfo> tokenizer;
  if (!options.tokenizer.name.empty())
    tokenizer = load_tokenizer(options.tokenizer, context.plugins).info;
  std::vector<Place> patterns(options.inputs.size());
  std::ranges::transform(options.inputs, patterns.begin(), with_read_ahead(context.opener));
  const Place output = context.opener(options.output);

  ProgressBar bar("Indexing", context.quiet);
  const Manifest manifest = index_pairs(
      patterns, output, tokenizer, [&](uint64_t done, uint64_t total) { bar.update(done, total); },
      {arguments.column, arguments.dtype});
  const Dataset dataset(output, context.opener);
  bar.note(fmt::format("Indexed {} and {} in {}: {}", counted(dataset.documents(), "document"),
                       counted(dataset.tokens(), "token"),
                       counted(manifest.shards.size(), manifest.mds ? "MDS shard" : "pair"),
                       options.output));
  if (context.json) print_json(describe(dataset));
  return 0;
}

}  // namespace

int run_index(const Context& context, const IndexArguments& arguments) {
  const auto command = [&] { return index_and_report(context, arguments); };
  return context.opener(arguments.options.output).is_remote() ? run_stoppable(command) : command();
}

}  // namespace headrace
