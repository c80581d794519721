#include <nlohmann/json.hpp>

#include "cli/volume_target.h"
#include "volume/removal.h"

namespace headrace {

int run_volume_remove(const Context& context, const ClusterArguments& arguments) {
  const std::string name = volume_name_of(arguments.first);
  const bool is_dry_run = arguments.flags.contains("dry-run");
  if (!is_dry_run && !arguments.flags.contains("force")) {
    throw Error(Code::kUsage, "this deletes all the files of {} for good", quote(name))
        .with_hint("give --force, or see what would go with --dry-run");
  }
  const volume::Removed done = remove_volume(catalog_of(context), name, context.opener, is_dry_run);
  if (context.json) {
    print_json({{"name", name},
                {"dry_run", is_dry_run},
                {"owned_pool", done.owned_pool},
                {"objects", done.objects},
                {"freed_bytes", done.bytes}});
  } else {
    note(context, fmt::format("{} {} {}.", is_dry_run ? "Would remove" : "Removed", name,
                              done.owned_pool
                                  ? fmt::format("and its {} of {}", counted(done.objects, "object"),
                                                format_size(done.bytes))
                                  : "from this catalog alone, which does not own its pool"));
  }
  return 0;
}

}  // namespace headrace
