#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "volume/catalog.h"

namespace headrace {
namespace {

// "hot=PLACE", or the place alone.
std::string pool_of(const std::vector<std::string>& pools) {
  if (pools.empty()) return "";
  if (pools.size() > 1) throw Error(Code::kUnsupported, "a volume has one pool in this release");
  const size_t equals = pools[0].find_first_of("=/:");
  const std::string place = equals != std::string::npos && pools[0][equals] == '='
                                ? pools[0].substr(equals + 1)
                                : pools[0];
  if (place.empty()) throw Error(Code::kUsage, "--pool {} names no place", quote(pools[0]));
  if (place.starts_with("replicas:") || place.starts_with("erasure:"))
    throw Error(Code::kUnsupported, "--pool: a pool is one place in this release");
  if (lower_case(place).starts_with("headrace://"))
    throw Error(Code::kUsage, "--pool: a pool cannot be in a volume");
  return place;
}

}  // namespace

int run_volume_create(const Context& context, const ClusterArguments& arguments) {
  volume::Description wanted{.name = arguments.first, .pool = pool_of(arguments.lists.at("pool"))};
  if (const auto trash = arguments.values.find("trash"); trash != arguments.values.end())
    wanted.trash = parse_duration("--trash", trash->second);
  if (const auto ranges = arguments.values.find("ranges"); ranges != arguments.values.end())
    wanted.firsts = volume::even_ranges(parse_count("--ranges", ranges->second));
  const volume::Catalog catalog(db::catalog_or_default(context.catalog));
  const volume::Description made = catalog.create(wanted, context.opener);
  if (context.json) {
    print_json({{"name", made.name}, {"catalog", catalog.name()}, {"pool", made.pool}});
  } else {
    ProgressBar("", context.quiet)
        .note(fmt::format("Made the volume {} in {}, with its data in {}.", made.name,
                          printable(catalog.name()), printable(made.pool)));
  }
  return 0;
}

}  // namespace headrace
