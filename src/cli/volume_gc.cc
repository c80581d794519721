#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_target.h"
#include "volume/gc.h"

namespace headrace {

int run_volume_gc(const Context& context, const ClusterArguments& arguments) {
  volume::GcOptions options{.is_dry_run = arguments.flags.contains("dry-run"),
                            .compacts = arguments.flags.contains("compact")};
  if (const auto grace = value_of(arguments, "grace"))
    options.grace = parse_duration("--grace", *grace);
  volume::Volume volume = open_volume(context, volume_name_of(arguments.first));
  const volume::Collected done = collect_garbage(volume, options);
  if (context.json) {
    print_json({{"dry_run", options.is_dry_run},
                {"sessions", done.sessions},
                {"inodes", done.inodes},
                {"pinned_inodes", done.pinned_inodes},
                {"objects", done.objects},
                {"orphans", done.orphans},
                {"freed_bytes", done.freed_bytes},
                {"moved_bytes", done.moved_bytes},
                {"unknown_files", done.strangers},
                {"problems", done.problems}});
  } else {
    note(context,
         fmt::format("{} {}, {} and {}: {} in the pool. {} {}.",
                     options.is_dry_run ? "Would delete" : "Deleted",
                     counted(done.sessions, "dead session"), counted(done.inodes, "inode"),
                     counted(done.objects + done.orphans, "object"), format_size(done.freed_bytes),
                     options.is_dry_run ? "Would pack" : "Packed", format_size(done.moved_bytes)));
    if (done.pinned_inodes > 0)
      note(context, fmt::format("Still open, and kept: {}.", counted(done.pinned_inodes, "file")));
    if (done.strangers > 0) {
      note(context, fmt::format("In the pool, not the volume's, and kept: {}.",
                                counted(done.strangers, "file")));
    }
  }
  for (const std::string& problem : done.problems)
    print_error(problem, &problem == &done.problems.back() ? "see `headrace volume check`" : "");
  return done.problems.empty() ? 0 : 1;
}

}  // namespace headrace
