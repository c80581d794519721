#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "base/text.h"
#include "cache/options.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "copy/bandwidth.h"
#include "copy/copy.h"

namespace headrace {
namespace {

CopyOptions options_of(const CopyArguments& arguments) {
  CopyOptions options{.recursive = arguments.recursive, .dry_run = arguments.dry_run};
  if (arguments.bandwidth) options.bytes_per_second = parse_rate(*arguments.bandwidth);
  if (arguments.jobs) options.jobs = parse_count("--jobs", *arguments.jobs);
  options.cache_folder = resolve({.dir = arguments.cache_folder.value_or("")}).dir;
  return options;
}

int copy(const Context& context, const CopyArguments& arguments) {
  const std::vector<std::string>& places = arguments.places;
  const auto start = Clock::now();
  ProgressBar bar("Copying", context.quiet || arguments.dry_run);
  Json files = Json::array();
  CopyEvents events{.progress = [&](uint64_t done, uint64_t total) { bar.update(done, total); },
                    .failed =
                        [&](const Error& problem) {
                          bar.clear();
                          print_error(problem.what(), problem.hint());
                        },
                    .note = [&](const std::string& text) { bar.note(text); }};
  if (arguments.dry_run) {
    events.copied = [&](const Place& from, const Place& to) {
      if (context.json) {
        files.push_back({{"source", from.typed()}, {"destination", to.typed()}});
      } else {
        fmt::print("{} -> {}\n", printable(from.key), printable(to.key));
      }
    };
  }
  const CopySummary summary = copy_places({places.begin(), places.end() - 1}, places.back(),
                                          context.opener, options_of(arguments), events);

  bar.clear();
  ProgressBar("", context.quiet)
      .note(fmt::format("{} {} ({}){}; {} unchanged, {} failed.",
                        arguments.dry_run ? "Would copy" : "Copied",
                        counted(summary.copied, "file"), format_size(summary.bytes),
                        arguments.dry_run ? "" : " in " + format_duration(since(start)),
                        format_count(summary.skipped), format_count(summary.failed)));
  if (context.json) {
    Json result = {{"copied", summary.copied},
                   {"skipped", summary.skipped},
                   {"failed", summary.failed},
                   {"ignored", summary.ignored},
                   {"bytes", summary.bytes}};
    if (arguments.dry_run) result["files"] = std::move(files);
    print_json(result);
  }
  return summary.failed == 0 ? 0 : 1;
}

}  // namespace

int run_cp(const Context& context, const CopyArguments& arguments) {
  if (arguments.places.size() < 2) {
    throw Error(Code::kUsage, "`cp` needs a source and a destination")
        .with_hint("see `headrace cp --help`");
  }
  return run_stoppable([&] { return copy(context, arguments); });
}

}  // namespace headrace
