// `volume lifecycle` and `recall`.
#include <nlohmann/json.hpp>

#include "base/background.h"
#include "base/settings.h"
#include "cli/volume_pools.h"
#include "volume/pools/holds.h"
#include "volume/pools/lifecycle.h"
#include "volume/tree_walk.h"

namespace headrace {
namespace {

int move_and_tell(const Context& context, volume::Volume& volume, const volume::Mender& mender,
                  volume::LifecycleOptions options) {
  JsonList list("moves");
  options.report = [&](const volume::Shift& shift) {
    if (context.json) {
      list.add({{"object", shift.object},
                {"bytes", shift.bytes},
                {"from", shift.from},
                {"to", shift.to},
                {"why", shift.why},
                {"path", shift.path}});
    } else if (options.is_dry_run) {
      fmt::print("{} -> {}  {:<4}  {:>10}  {}\n", shift.from, shift.to, shift.why,
                 format_size(shift.bytes), printable(shift.path));
    }
  };
  const volume::Tended done = run_lifecycle(volume, mender, options);
  if (context.json) {
    list.finish({{"dry_run", options.is_dry_run},
                 {"objects", done.objects},
                 {"bytes", done.bytes},
                 {"thawing", done.thawing},
                 {"problems", done.problems}});
  } else {
    note(context, fmt::format("{} {} of {}.", options.is_dry_run ? "Would move" : "Moved",
                              counted(done.objects, "object"), format_size(done.bytes)));
    if (done.thawing > 0) {
      note(context, fmt::format("The archive is restoring {}. Nodes and mounts go on from there, "
                                "as does running this again.",
                                counted(done.thawing, "object")));
    }
  }
  print_problems(done);
  return done.failures == 0 ? 0 : 1;
}

}  // namespace

int run_volume_lifecycle(const Context& context, const ClusterArguments& arguments) {
  const bool is_dry_run = arguments.flags.contains("dry-run");
  const std::optional<volume::Wishes> wishes = wishes_of(context, arguments);
  if (wishes && !is_dry_run) {
    throw Error(Code::kUsage, "--config needs --dry-run")
        .with_hint("`headrace volume set NAME --config FILE` puts it in force");
  }
  lower_priority();
  volume::Volume volume = open_volume(context, volume_name_of(arguments.first));
  volume::Mender mender(volume, volume::Patience::kWatching);
  if (wishes)
    mender.suppose(std::make_shared<volume::Layout>(
        with_wishes(*mender.situation().layout, *wishes, context.opener)));
  volume::LifecycleOptions options{.is_dry_run = is_dry_run,
                                   .bytes_per_second = rate_of(arguments, volume)};
  if (is_dry_run) return move_and_tell(context, volume, mender, options);
  const auto lease = volume::Lease::seize(volume.tables(), volume::kLifecycleJob);
  options.has_news = [&] { return lease->answer_call(); };
  return move_and_tell(context, volume, mender, options);
}

int run_volume_recall(const Context& context, const ClusterArguments& arguments) {
  const VolumeTarget target(arguments.first);
  const Duration time = parse_duration("--for", value_of(arguments, "for").value_or("1d"));
  volume::Volume volume = open_volume(context, target.name);
  const std::string path = find_spot(volume, target.path).path;
  volume.tables().transact({}, [&](volume::Scope& scope) {
    hold(scope, "", {path}, scope.transaction().now_ms() + (time / std::chrono::milliseconds(1)));
  });
  const volume::Mender mender(volume, volume::Patience::kWatching);
  return move_and_tell(context, volume, mender,
                       {.only_recalls = true, .bytes_per_second = rate_of(arguments, volume)});
}

}  // namespace headrace
