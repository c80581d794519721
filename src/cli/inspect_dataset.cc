#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/workers.h"
#include "cli/commands.h"
#include "cli/media.h"
#include "cli/terminal.h"
#include "dataset/describe.h"

namespace headrace {
namespace {

using Table = std::vector<std::vector<std::string>>;

double ratio(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

void add_chat(const ChatInfo& chat, uint64_t tokens, Table& table) {
  table.push_back({"template", fmt::format("{} (hash {:.16}; --json has its text)",
                                           chat.template_file.empty() ? "the tokenizer's own"
                                                                      : chat.template_file,
                                           chat.template_hash)});
  if (!chat.arguments.empty()) table.push_back({"template args", chat.arguments});
  if (!chat.date.empty()) table.push_back({"template date", chat.date});
  table.push_back({"loss tokens", fmt::format("{} ({:.1f}%)", format_count(chat.loss_tokens),
                                              100 * ratio(chat.loss_tokens, tokens))});
  if (chat.max_length != 0) {
    table.push_back(
        {"max length",
         fmt::format("{}: {} dropped, {} truncated", format_count(chat.max_length),
                     format_count(chat.tally.too_long), format_count(chat.tally.truncated))});
  }
  if (chat.tally.spell_special > 0) {
    table.push_back({"special tokens", "spelled in the text of " +
                                           counted(chat.tally.spell_special, "conversation")});
  }
}

std::string kind_of(const Dataset& dataset) {
  const std::optional<MdsInfo>& mds = dataset.manifest().mds;
  const std::string column = mds ? fmt::format("MDS shards, column {}", quote(mds->column)) : "";
  if (!dataset.has_checksums()) {
    return fmt::format("bare {}: no checksums, no tokenizer", mds ? column : "Megatron pair");
  }
  if (mds) return "dataset of " + column;
  return dataset.has_masks() ? "chat dataset" : "dataset";
}

void print_dataset(const Dataset& dataset) {
  const Manifest& manifest = dataset.manifest();
  Table table = {
      {"kind", kind_of(dataset)},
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
  if (manifest.chat) add_chat(*manifest.chat, dataset.tokens(), table);
  if (const auto& made = manifest.provenance) {
    if (!manifest.chat) {
      table.push_back({"document", fmt::format("[{}] + text + [{}]", fmt::join(made->prefix, ", "),
                                               fmt::join(made->suffix, ", "))});
    }
    table.push_back({"inputs", fmt::format("{}: {}", counted(made->files, "file"),
                                           fmt::join(made->given, ", "))});
    table.push_back(
        {"skipped",
         fmt::format("{} {}, {} bad",
                     format_count(manifest.chat ? manifest.chat->tally.no_loss : made->tally.empty),
                     manifest.chat ? "with no assistant token" : "empty",
                     format_count(made->tally.bad))});
  }
  table.push_back({"fingerprint", dataset.fingerprint()});
  print_table(table);
}

}  // namespace

int inspect_dataset(const Context& context, const PlaceArguments& arguments) {
  const Place place = context.opener(arguments.place);
  if (const auto media = open_media(place, context.opener)) return inspect_media(context, *media);
  const Dataset dataset(place, context.opener);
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
