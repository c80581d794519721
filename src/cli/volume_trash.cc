// `volume trash`, `restore` and `set`.
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_pools.h"
#include "volume/progress.h"
#include "volume/trash.h"

namespace headrace {

int run_volume_trash(const Context& context, const ClusterArguments& arguments) {
  const VolumeTarget target(arguments.first);
  const volume::Volume volume = open_volume(context, target.name);
  JsonList list("trash");
  list_trash(volume, target.path, [&](const volume::Spot& spot) {
    const volume::Inode& inode = spot.inode;
    if (context.json) {
      list.add({{"path", spot.path},
                {"removed", format_time(inode.removed_ms)},
                {"size", inode.size},
                {"is_directory", inode.is_directory()},
                {"inode", inode.id}});
    } else {
      fmt::print("{}  {:>10}  {}/{}{}\n", format_time(inode.removed_ms),
                 inode.is_directory() ? "" : format_size(inode.size), target.name,
                 printable(spot.path), inode.is_directory() ? "/" : "");
    }
  });
  if (context.json) list.finish(Json::object());
  return 0;
}

int run_volume_restore(const Context& context, const ClusterArguments& arguments) {
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  const std::optional<std::string> to = value_of(arguments, "to");
  const volume::Restored done = arguments.flags.contains("contents")
                                    ? restore_contents(volume, find_directory(volume, target.path))
                                    : restore(volume, target.path, to);
  const std::string path = find_spot(volume, to.value_or(target.path)).path;
  if (context.json) {
    print_json({{"path", path}, {"inodes", done.inodes}, {"bytes", done.bytes}});
  } else {
    note(context, fmt::format("Restored {} with {} to {}.", counted(done.inodes, "inode"),
                              format_size(done.bytes), volume::joined_path(target.name, path)));
  }
  return 0;
}

int run_volume_set(const Context& context, const ClusterArguments& arguments) {
  const auto given = arguments.values.find("trash");
  const bool takes_pool = arguments.flags.contains("take-pool");
  const std::optional<volume::Wishes> wishes = wishes_of(context, arguments);
  if (given == arguments.values.end() && !takes_pool && !wishes)
    throw Error(Code::kUsage, "give --trash, --pool, --config or --take-pool");
  const volume::Catalog catalog = catalog_of(context);
  const volume::Description volume = catalog.get(volume_name_of(arguments.first));
  const Duration trash =
      given == arguments.values.end() ? volume.trash : parse_duration("--trash", given->second);
  catalog.set_trash(volume, trash);
  if (takes_pool) {
    take_pool(catalog, volume, context.opener);
    if (!context.json)
      note(context, fmt::format("{} now owns the pool.", printable(catalog.name())));
  }
  if (wishes) {
    change_layout(context, volume.name, [&](const volume::Layout& before) {
      return with_wishes(before, *wishes, context.opener);
    });
  }
  if (context.json) {
    print_json({{"name", volume.name}, {"trash", seconds_of(trash)}});
  } else if (!wishes || given != arguments.values.end()) {
    note(context,
         fmt::format("{} keeps removed files for {}.", volume.name, format_trash_time(trash)));
  }
  return 0;
}

}  // namespace headrace
