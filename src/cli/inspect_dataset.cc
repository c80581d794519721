#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/workers.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "dataset/describe.h"

namespace headrace {
namespace {

using Table = std::vector<std::vector<std::string>>;

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

void print_dataset(const Dataset& dataset) {
  const Manifest& manifest = dataset.manifest();
  Table table = {
      {"kind",
       dataset.has_checksums() ? "dataset" : "bare Megatron pair: no checksums, no tokenizer"},
      {"documents", format_count(dataset.documents())},
      {"tokens", fmt::format("{} ({}, {} in {})", format_count(dataset.tokens()),
                             name_of(manifest.token_type),
                             format_size(dataset.tokens() * width_of(manifest.token_type)),
                             counted(manifest.shards.size(), "shard"))}};
  if (const auto& lengths = manifest.lengths) {
    table.push_back(
        {"lengths", fmt::format("{} to {}, mean {:.1f}", format_count(lengths->shortest),
                                format_count(lengths->longest),
                                ratio(dataset.tokens(), dataset.documents()))});
  }
  if (const auto& tokenizer = manifest.tokenizer) {
    table.push_back(
        {"tokenizer", fmt::format("{} ({} ids, hash {:.16})", tokenizer->name,
                                  format_count(tokenizer->vocab_size), tokenizer->hash)});
  }
  if (const auto& made = manifest.provenance) {
    table.push_back({"document", fmt::format("[{}] + text + [{}]", fmt::join(made->prefix, ", "),
                                             fmt::join(made->suffix, ", "))});
    table.push_back({"inputs", fmt::format("{}: {}", counted(made->files, "file"),
                                           fmt::join(made->given, ", "))});
    table.push_back({"skipped", fmt::format("{} empty, {} bad", format_count(made->tally.empty),
                                            format_count(made->tally.bad))});
  }
  table.push_back({"fingerprint", dataset.fingerprint()});
  print_table(table);
}

}  // namespace

int inspect_dataset(const Context& context, const PlaceArguments& arguments) {
  const Dataset dataset(context.opener(arguments.place), context.opener);
  dataset.check_shards(0);
  parallel_for(dataset.manifest().shards.size(), dataset.remote_pair() != nullptr ? 64 : 1,
               [&dataset](size_t shard) { dataset.shard(shard); });
  if (context.json) {
    print_json(describe(dataset));
  } else {
    print_dataset(dataset);
  }
  return 0;
}

}  // namespace headrace
