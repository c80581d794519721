#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "dataset/describe.h"

namespace headrace {
namespace {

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

}  // namespace

int run_prepare(const Context& context, const PrepareOptions& options) {
  const auto command = [&] { return prepare_and_report(context, options); };
  // An open upload is worth aborting. A local run needs no clean-up, and stops soonest without.
  return context.opener(options.output).is_remote() ? run_stoppable(command) : command();
}

}  // namespace headrace
