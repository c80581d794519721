#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "copy/remove.h"

namespace headrace {

int run_rm(const Context& context, const RemoveArguments& arguments) {
  Json files = Json::array();
  RemoveEvents events{
      .failed = [](const Error& problem) { print_error(problem.what(), problem.hint()); }};
  if (arguments.dry_run && context.json) {
    events.removed = [&](const ObjectInfo& file) { files.push_back(file.key); };
  } else if (arguments.dry_run) {
    events.removed = [](const ObjectInfo& file) { fmt::print("{}\n", printable(file.key)); };
  }
  const RemoveSummary summary = remove_places(arguments.places, context.opener,
                                              {.recursive = arguments.recursive,
                                               .missing_ok = arguments.force,
                                               .dry_run = arguments.dry_run},
                                              events);

  if (summary.files > 0 || summary.failed == 0) {
    ProgressBar("", context.quiet)
        .note(fmt::format("{} {} ({}).", arguments.dry_run ? "Would remove" : "Removed",
                          counted(summary.files, "file"), format_size(summary.bytes)));
  }
  if (context.json) {
    Json result = {
        {"removed", summary.files}, {"bytes", summary.bytes}, {"failed", summary.failed}};
    if (arguments.dry_run) result["files"] = std::move(files);
    print_json(result);
  }
  return summary.failed == 0 ? 0 : 1;
}

}  // namespace headrace
