#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_pools.h"

namespace headrace {

int run_volume_create(const Context& context, const ClusterArguments& arguments) {
  volume::Description wanted{.name = arguments.first};
  if (auto wishes = wishes_of(context, arguments))
    wanted.pool = with_wishes({}, std::move(*wishes), context.opener).encode();
  if (const auto trash = arguments.values.find("trash"); trash != arguments.values.end())
    wanted.trash = parse_duration("--trash", trash->second);
  if (const auto ranges = arguments.values.find("ranges"); ranges != arguments.values.end())
    wanted.firsts = volume::even_ranges(parse_count("--ranges", ranges->second));
  const volume::Catalog catalog = catalog_of(context);
  const volume::Description made = catalog.create(wanted, context.opener);
  const volume::Layout layout = volume::Layout::decode(made.pool);
  if (layout.pools.size() > 1) begin_heat(catalog.tables_of(made), true);
  warn_of_shared_disks(layout);
  if (context.json) {
    print_json({{"name", made.name}, {"catalog", catalog.name()}, {"pool", layout.summary()}});
  } else {
    ProgressBar("", context.quiet)
        .note(fmt::format("Made the volume {} in {}, with its data in {}.", made.name,
                          printable(catalog.name()), printable(layout.summary())));
  }
  return 0;
}

}  // namespace headrace
