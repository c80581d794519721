#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/media.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "dataset/describe.h"
#include "prepare/media/index_media.h"

namespace headrace {
namespace {

void report_chat(const ChatInfo& chat, ProgressBar& bar) {
  const auto some = [](uint64_t count) { return counted(count, "conversation"); };
  const ChatTally& tally = chat.tally;
  bar.note(fmt::format("The loss is on {}.", counted(chat.loss_tokens, "token")));
  if (tally.too_long > 0) {
    bar.note(fmt::format("Dropped {} of more than {}{}.", some(tally.too_long),
                         counted(chat.max_length, "token"),
                         chat.truncate ? ", with none of the assistant's among those" : ""));
  }
  if (tally.truncated > 0) {
    bar.note(fmt::format("Truncated {} to {}.", some(tally.truncated),
                         counted(chat.max_length, "token")));
  }
  if (tally.no_loss > 0) {
    bar.note(fmt::format("Dropped {} with no assistant token.", some(tally.no_loss)));
  }
  if (tally.spell_special > 0) {
    bar.note(fmt::format("Read text as a special token in {}; --refuse-special finds them.",
                         some(tally.spell_special)));
  }
}

int prepare_and_report(const Context& context, const PrepareOptions& options) {
  ProgressBar bar("Preparing", context.quiet);
  const auto start = std::chrono::steady_clock::now();
  const Manifest manifest = prepare(
      options, context.opener, context.plugins,
      [&](uint64_t done, uint64_t total) { bar.update(done, total); },
      [&](const std::string& text) { bar.note(text); });
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  const Dataset dataset(context.opener(options.output));
  const Provenance provenance = manifest.provenance.value_or(Provenance());
  bar.note(fmt::format("Prepared {} and {} from {} in {:.1f} s: {}",
                       counted(dataset.documents(), "document"), counted(dataset.tokens(), "token"),
                       counted(provenance.files, "file"), elapsed.count(), options.output));
  if (manifest.chat) report_chat(*manifest.chat, bar);
  if (provenance.tally.empty > 0)
    bar.note(fmt::format("Skipped {}.", counted(provenance.tally.empty, "empty text")));
  if (provenance.tally.bad > 0) {
    bar.note(fmt::format("Skipped {}; see {}", counted(provenance.tally.bad, "bad record"),
                         (dataset.place() / kSkippedName).key));
  }
  if (provenance.tally.crlf_files > 0) {
    bar.note(fmt::format("Read CRLF as LF in {}; --keep-crlf keeps it.",
                         counted(provenance.tally.crlf_files, "text file")));
  }
  if (context.json) print_json(describe(dataset));
  return 0;
}

int repack_and_report(const Context& context, const PrepareOptions& options) {
  ProgressBar bar("Repacking", context.quiet);
  const std::vector<std::string> warnings = repack_media(
      options, context.opener, context.plugins,
      [&](uint64_t done, uint64_t total) { bar.update(done, total); },
      [&](const std::string& text) { bar.note(text); });
  report_media(context, "Prepared", options.output, warnings, bar);
  return 0;
}

}  // namespace

int run_prepare(const Context& context, const PrepareOptions& options) {
  const auto command = [&] {
    return (options.media ? repack_and_report : prepare_and_report)(context, options);
  };
  // An open upload is worth aborting. A local run needs no clean-up, and stops soonest without.
  return context.opener(options.output).is_remote() ? run_stoppable(command) : command();
}

}  // namespace headrace
