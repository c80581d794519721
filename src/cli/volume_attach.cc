#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_target.h"
#include "volume/attach.h"

namespace headrace {
namespace {

int run_detach(const Context& context, const ClusterArguments& arguments) {
  if (!arguments.second.empty() || arguments.flags.contains("refresh"))
    throw Error(Code::kUsage, "--detach takes no PLACE, and no --refresh");
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  if (!detach(volume, find_directory(volume, target.path).inode.id))
    throw Error(Code::kNotFound, "{}: nothing is attached there", printable(arguments.first));
  if (context.json) print_json({{"detached", target.path}});
  return 0;
}

}  // namespace

int run_volume_attach(const Context& context, const ClusterArguments& arguments) {
  if (arguments.flags.contains("detach")) return run_detach(context, arguments);
  if (arguments.second.empty() && !arguments.flags.contains("refresh"))
    throw Error(Code::kUsage, "give the PLACE to attach, or --refresh");
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  const std::vector<volume::Attachment> attachments =
      arguments.second.empty() ? list_attachments(volume, find_directory(volume, target.path))
                               : std::vector<volume::Attachment>{{target.path, arguments.second}};
  if (attachments.empty())
    throw Error(Code::kNotFound, "{}: nothing is attached there", printable(arguments.first));
  JsonList list("left_out");
  const auto leave_out = [&](const std::string& key, const std::string& reason) {
    if (context.json) {
      list.add({{"key", key}, {"reason", reason}});
    } else {
      warn(fmt::format("{}: is left out: {}", printable(key), reason));
    }
  };
  std::map<std::string, uint64_t> totals;
  int status = 0;
  for (const volume::Attachment& one : attachments) {
    const Place source = context.opener(one.place);
    volume::Attached done;
    try {
      done = attach(volume, one.path, source, leave_out);
    } catch (const Error& error) {
      if (attachments.size() == 1 || error.code() == Code::kCancelled) throw;
      print_error(error.what(), error.hint());
      status = 1;
      continue;
    }
    totals["added"] += done.added;
    totals["changed"] += done.changed;
    totals["removed"] += done.removed;
    totals["unchanged"] += done.unchanged;
    totals["kept"] += done.kept;
    totals["bytes"] += done.bytes;
    if (context.json) continue;
    note(context,
         fmt::format("{} at {}: {} added, {} changed, {} removed, {} unchanged, {} kept as users "
                     "have them, and {} left out.",
                     source.key, volume::joined_path(target.name, one.path),
                     counted(done.added, "file"), format_count(done.changed),
                     format_count(done.removed), format_count(done.unchanged),
                     format_count(done.kept), format_count(done.left_out)));
  }
  if (context.json) list.finish(totals);
  return status;
}

}  // namespace headrace
