#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_health.h"
#include "cli/volume_pools.h"
#include "volume/check.h"
#include "volume/progress.h"
#include "volume/tree_walk.h"

namespace headrace {
namespace {

void print(const Context& context, const VolumeTarget& target, JsonList& list,
           const volume::Problem& problem) {
  if (context.json) {
    list.add({{"kind", problem.kind},
              {"inode", problem.inode},
              {"path", problem.path ? Json(*problem.path) : Json()},
              {"message", problem.message},
              {"repaired", problem.is_repaired}});
    return;
  }
  std::string where = volume::joined_path(target.name, problem.path.value_or(""));
  if (!problem.path && problem.inode != 0) where += fmt::format(", inode {}", problem.inode);
  fmt::print("{}: {}{}\n", printable(where), printable(problem.message),
             problem.is_repaired ? " (repaired)" : "");
}

}  // namespace

int run_volume_check(const Context& context, const ClusterArguments& arguments, bool is_scrub) {
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  const volume::CheckOptions options{.path = target.path,
                                     .reads_data = is_scrub || arguments.flags.contains("data"),
                                     .repairs = arguments.flags.contains("repair")};
  try {
    check_ownership(volume.pool()->members());
  } catch (const Error& error) {
    if (error.code() != Code::kDenied) throw;
    warn(error.what());
  }
  JsonList list("problems");
  const auto report = [&](const volume::Problem& problem) {
    print(context, target, list, problem);
  };
  volume::Checked done = check(volume, options, report);
  const volume::Members& members = volume.pool()->members();
  if (target.path.empty() && !members.layout()->is_plain()) {
    if (options.repairs) repair_now(context, volume, 0);
    for (const volume::Problem& problem : problems_in(health_of(members))) {
      report(problem);
      ++done.problems;
    }
  }
  const bool is_sound = done.problems == done.repaired;
  if (context.json) {
    list.finish({{"ok", is_sound},
                 {"inodes", done.inodes},
                 {"objects", done.objects},
                 {"read_bytes", done.read_bytes},
                 {"repaired", done.repaired}});
  } else {
    note(context,
         fmt::format("Checked {} and {}{}: {}{}.", counted(done.inodes, "inode"),
                     counted(done.objects, "object"),
                     options.reads_data ? ", and read " + format_size(done.read_bytes) : "",
                     done.problems == 0 ? "no problem" : counted(done.problems, "problem"),
                     done.repaired == 0 ? "" : ", " + format_count(done.repaired) + " repaired"));
  }
  return is_sound ? 0 : 1;
}

}  // namespace headrace
